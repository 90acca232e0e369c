# keep_pair keeps 20 MB of 40-byte slots, and make_garbage makes four times as many. With an argument, the heap is
# compacted after that many of the chains were dropped.
def keep_pair(chain) = [chain, 1]
def make_garbage = Array.new(3) { |number| [number, number] }

CHAINS = Array.new(10)
500_000.times do |step|
  CHAINS[step % 10] = keep_pair(CHAINS[step % 10])
  make_garbage
end
if ARGV[0]
  GC.compact
  CHAINS.fill(nil, 0, Integer(ARGV[0]))
end
GC.start
exit!(0)
