# frozen_string_literal: true

# Before Ruby 3.3, what keep_scores keeps reaches malloc only after a collection, which render mostly sets off.
def keep_scores(kept, number) = kept << Array.new(200, number)

def render = Array.new(5) { 'v' * 3000 }.join.size

kept = []
20_000.times do |number|
  keep_scores(kept, number)
  render
end
GC.start
exit!(0)
