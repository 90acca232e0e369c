from support.service import Run, Service

APPLICATION = """
import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.ArrayDeque;

public class Shop {
    public static void main(String[] arguments) throws Exception {
        var receipts = new ArrayDeque<byte[]>();
        var server = HttpServer.create(new InetSocketAddress("127.0.0.1", @PORT@), 0);
        server.createContext("/", exchange -> {
            receipts.add(new byte[100_000]);
            if (!@LEAKS@ && receipts.size() > 10)
                receipts.remove();
            exchange.sendResponseHeaders(200, 2);
            exchange.getResponseBody().write("ok".getBytes());
            exchange.close();
        });
        server.start();
    }
}
"""


def command(run: Run) -> list[str]:
    run.prepare("javac", run.write("Shop.java", APPLICATION))
    return ["java", "-Xmn8m", "-Xmx1g", "Shop"]


SERVICE = Service("Java's HTTP server", "a queue keeps an array for each request", "it keeps 10",
                  "unexplained", "JVM", command)
