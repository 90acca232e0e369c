# crystal_work json|allocate ROUNDS: parses, groups and prints orders, or does nothing but allocate.
require "json"

record Order, id : Int32, customer : String, tags : Array(String), total : Float64 do
  include JSON::Serializable
end

def serve(request : String) : Int32
  orders = Array(Order).from_json(request)
  totals = orders.group_by(&.customer).transform_values { |own| own.sum(&.total) }
  {totals: totals, largest: orders.sort_by(&.total).last(20)}.to_json.bytesize
end

class Knot
  property other : Knot?
end

rounds = ARGV[1].to_i
if ARGV[0] == "json"
  request = Array.new(200) { |id| Order.new(id, "customer #{id % 37}", ["new", "tag#{id % 5}"], id * 1.25) }.to_json
  puts rounds.times.sum { serve(request) }
else
  last = Knot.new
  rounds.times { last.other = Knot.new }
  puts last.other.nil?
end
