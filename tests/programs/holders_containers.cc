// Memory inside the standard containers, and behind virtual classes. Each case has its own size.
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "tests/programs/holders_support.h"

namespace shop
{
struct Order {
    long number = 0;
    std::string note = std::string(9999, 'x');
};

struct Listener {
    virtual ~Listener() = default;
};

struct Recorder : Listener {
    std::vector<char> tape = std::vector<char>(10000, 'x');
};

struct Server {
    int port = 0;
    std::unordered_map<int, std::shared_ptr<Order>> by_number;
};

std::vector<Order> pending;
std::map<int, Order> sorted;
std::list<Order> recent;
std::deque<Order> waiting;
std::vector<std::unique_ptr<Listener>> listeners;
Server server;
} // namespace shop

int main()
{
    using namespace shop;
    pending.resize(200);
    for (int i = 0; i < 300; i++)
        sorted[i].number = i;
    recent.resize(400);
    waiting.resize(500);
    for (int i = 0; i < 600; i++)
        listeners.push_back(std::make_unique<Recorder>());
    for (int i = 0; i < 700; i++)
        server.by_number[i] = std::make_shared<Order>();
    say_ready();
    pause();
}
