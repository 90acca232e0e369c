from support.service import Run, Service

APPLICATION = """
require "http/server"

CARTS = {} of Int32 => Bytes

def open_cart(id)
  CARTS[ARGV[1] == "true" ? id : id % 20] = Bytes.new(60_000, 1)
end

server = HTTP::Server.new do |context|
  open_cart(context.request.query_params["id"].to_i)
  context.response.print Array.new(100) { |line| "line #{line} " * 60 }.join
end
server.bind_tcp "127.0.0.1", ARGV[0].to_i
server.listen
"""


def command(run: Run) -> list[str]:
    return run.compile("carts.cr", APPLICATION, "crystal", "build", "-Dwithout_openssl", "-Dwithout_zlib")


SERVICE = Service("Crystal's HTTP server", "a hash gains a cart for each request", "it has 20 carts",
                  "leak", '"site": "[^"]*open_cart', command)
