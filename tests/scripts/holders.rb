# Keeps 2 MB in each way that Ruby has, and writes to expected.json what ObjectSpace.dump_all finds below MIXED.
require "json"
require "objspace"

COUNT = 2000

class Item
  def initialize
    @payload = "x" * 1000
  end
end

Pair = Struct.new(:left, :right)

class Wide
  def initialize
    @a = @b = @c = @d = @e = 1
    @body = "x" * 1000
  end
end

class Tagged < Array
  attr_accessor :tag
end

module Shop
  class Orders
    SEEN = []
    @@all = []
    @cache = {}

    def self.fill
      COUNT.times do |number|
        SEEN << Item.new
        @@all << Wide.new
        @cache["secret-#{number}"] = Item.new
      end
    end
  end
end

def items
  Array.new(COUNT) { Item.new }
end

def make_counter
  seen = items
  -> { seen.size }
end

def work(started)
  batch = items
  started << true
  sleep
  batch
end

def make_fiber
  Fiber.new do
    pending = items
    Fiber.yield
    pending
  end.tap(&:resume)
end

# So many orders of variables that Ruby gives up on shapes for the class.
class Varied
  attr_accessor :load

  def initialize(number)
    instance_variable_set("@v#{number % 50}", 1)
    @load = "x" * 1000
  end
end

def mixed(number)
  text = "secret-#{number}"
  large = (1..20).to_h { |key| [key, "#{text} #{key}"] }
  {number => [text * 90, 10**30 + number, Pair.new("#{text}!", [text.dup] * 9)], :large => large, :range => (text..)}
end

# In a child, so that the dump and its parsing leave nothing here.
def describe(root)
  Process.wait(fork do
    lines = ObjectSpace.dump_all(output: :string).each_line.to_h { [_1.b[/0x\h+/], _1] }
    objects = Hash.new { |_, address| JSON.parse(lines.fetch(address, "{}").scrub) }
    found = {}
    pending = [JSON.parse(ObjectSpace.dump(root))["address"]]
    while (address = pending.pop)
      object = objects[address]
      next if found[address] || %w[CLASS MODULE].include?(object["type"])

      found[address] = object
      pending.concat(object.fetch("references", []))
    end
    types = found.values.filter_map { objects.dig(_1["class"], "name") }.tally
    File.write("expected.json", JSON.dump(types: types, bytes: found.values.sum { _1["memsize"] }))
    exit!(0)
  end)
end

MIXED = Array.new(300) { mixed(_1) }
describe(MIXED)
Shop::Orders.fill
$audit = items
@memo = items
local = items # rubocop:disable Lint/UselessAssignment -- the variable is the root
COUNTER = make_counter
FIBER = make_fiber
PAIRS = Array.new(COUNT) { Pair.new(1, "x" * 1000) }
VARIED = Array.new(COUNT) { Varied.new(_1) }
TAGGED = Tagged.new.tap { _1.tag = items }
RECORD = Object.new.tap { _1.instance_variable_set("@secret_#{COUNT}", items) }
WEAK = ObjectSpace::WeakMap.new
Shop::Orders::SEEN.each { WEAK[_1] = _1 }
Thread.current[:session] = items
started = Queue.new
WORKERS = [Thread.new { work(started) }]
started.pop
GC.start
GC.disable
COUNT.times { Wide.new }
puts "ready"
$stdout.flush
sleep 600
