from support.service import Run, Service

APPLICATION = """
const sessions = new Map();
let count = 0;
require('http').createServer((request, response) => {
  const lines = Array.from({length: 700}, (_, line) => ({line, text: 'item ' + line + request.url}));
  sessions.set(@LEAKS@ ? count++ : count++ % 20, lines);
  response.end(JSON.stringify(lines.slice(0, 100)));
}).listen(@PORT@, '127.0.0.1');
"""


def command(run: Run) -> list[str]:
    return ["node", run.write("shop.js", APPLICATION)]


SERVICE = Service("Node", "a map gains objects for each request", "it has 20 entries", "unexplained", "V8", command)
