from support.service import LOOPBACK, Run, Service

APPLICATION = """
Event = Struct.new(:earlier, :number)
latest = nil
run lambda { |_env|
  latest = nil unless @LEAKS@
  1500.times { |number| latest = Event.new(latest, number) }
  [200, {}, ['ok']]
}
"""


def command(run: Run) -> list[str]:
    return ["puma", "--bind", f"tcp://{LOOPBACK}:{run.port}", run.write("config.ru", APPLICATION)]


SERVICE = Service("Puma, small objects", "a chain of structs is never cut", "each request starts a new one",
                  "unexplained", "Ruby's object slots", command)
