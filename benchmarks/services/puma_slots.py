from support.service import LOOPBACK, Run, Service

APPLICATION = """
Event = Struct.new(:earlier, :number)
def record(latest, number) = Event.new(latest, number)
latest = nil
run lambda { |_env|
  latest = nil unless @LEAKS@
  1500.times { |number| latest = record(latest, number) }
  [200, {}, ['ok']]
}
"""


def command(run: Run) -> list[str]:
    return ["puma", "--bind", f"tcp://{LOOPBACK}:{run.port}", run.write("config.ru", APPLICATION)]


SERVICE = Service("Puma, small objects", "a chain of structs is never cut", "each request starts a new one",
                  "leak", '"site": "[^"]*record"', command)
