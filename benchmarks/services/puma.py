from support.service import LOOPBACK, Run, Service

APPLICATION = """
require 'json'
SEEN = []
def remember(query)
  SEEN << (query * (60_000 / query.size))
  SEEN.shift if !@LEAKS@ && SEEN.size > 10
end
run lambda { |env|
  remember(env['QUERY_STRING'])
  [200, {}, [JSON.generate(Array.new(100) { |line| { line: line, text: 'x' * 600 } })]]
}
"""


def command(run: Run) -> list[str]:
    return ["puma", "--bind", f"tcp://{LOOPBACK}:{run.port}", "--workers", "2", run.write("config.ru", APPLICATION)]


SERVICE = Service("Puma, 2 workers", "an array keeps a string for each request", "it keeps 10",
                  "leak", '"site": "[^"]*remember"', command)
