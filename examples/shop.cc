/* A toy web shop with one real leak among innocent uses of memory. docs/finding-a-leak.md hunts it.
 * Usage: shop [SECONDS] */
#include <zlib.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

struct Product {
    std::string description;
    std::vector<char> thumbnail;
};

struct Session {
    std::vector<char> basket;
    bool prices_changed = false;
};

enum { TICKS_A_SECOND = 100, PRODUCTS = 4000, CACHED_PAGES = 900, CONNECTIONS = 96, ONLINE = 40 };

std::vector<Product> g_catalog;
std::vector<std::string> g_import_rows;
std::map<int, std::string> g_page_cache;
std::map<int, std::shared_ptr<Session>> g_sessions;
std::vector<std::function<void()>> g_price_watchers;
z_stream g_connections[CONNECTIONS];

std::string read_row(int number)
{
    return std::string(8000, char('a' + number % 26));
}

void import_price_list()
{
    for (int row = 0; row < PRODUCTS; row++)
        g_import_rows.push_back(read_row(row));
}

std::string describe(int product)
{
    return g_import_rows[product].substr(0, 5000);
}

std::vector<char> scale_photo()
{
    return std::vector<char>(12000, 'p');
}

/* It fills over the first ticks, and then the imported rows go. */
void load_catalog()
{
    for (int i = 0; i < 20 && g_catalog.size() < PRODUCTS; i++)
        g_catalog.push_back({describe(int(g_catalog.size())), scale_photo()});
    if (g_catalog.size() == PRODUCTS)
        g_import_rows.clear();
}

std::string render_page(int product)
{
    std::string page;
    for (int part = 0; part < 4; part++)
        page += g_catalog[(product + part) % g_catalog.size()].description;
    return page;
}

const std::string &cached_page(int request)
{
    g_page_cache.erase(request - CACHED_PAGES);
    return g_page_cache[request] = render_page(request);
}

void send_compressed(z_stream &connection, const std::string &page)
{
    if (!connection.state && deflateInit(&connection, Z_BEST_SPEED) != Z_OK)
        std::abort();
    std::vector<Bytef> packet(deflateBound(&connection, page.size()));
    connection.next_in = (Bytef *)page.data();
    connection.avail_in = page.size();
    connection.next_out = packet.data();
    connection.avail_out = packet.size();
    deflate(&connection, Z_FINISH);
    deflateReset(&connection);
}

void watch_prices(const std::shared_ptr<Session> &session)
{
    g_price_watchers.emplace_back([session] { session->prices_changed = true; });
}

std::shared_ptr<Session> open_session()
{
    auto session = std::make_shared<Session>();
    session->basket.resize(16000);
    return session;
}

void log_in(int user)
{
    g_sessions[user] = open_session();
    watch_prices(g_sessions[user]);
}

/* The leak: the session's price watcher stays, and keeps the session alive. */
void log_out(int user)
{
    g_sessions.erase(user);
}

void handle_request(int request)
{
    log_in(request);
    send_compressed(g_connections[request % CONNECTIONS], cached_page(request));
    log_out(request - ONLINE);
}

int main(int count, char **arguments)
{
    int ticks = TICKS_A_SECOND * (count > 1 ? std::atoi(arguments[1]) : 8), requests = 0;
    auto start = std::chrono::steady_clock::now();
    import_price_list();
    for (int tick = 1; tick <= ticks; tick++) {
        load_catalog();
        for (int i = 0; i < 5; i++)
            handle_request(requests++);
        std::this_thread::sleep_until(start + tick * std::chrono::milliseconds(1000 / TICKS_A_SECOND));
    }
    std::printf("shop: served %d requests\n", requests);
    std::fflush(stdout);
    std::_Exit(0); /* like a daemon that is killed, it frees nothing on the way out */
}
