# keep_pair keeps 80 MB of 40-byte slots, and make_garbage makes four times as many. Half of it is done in a fork child,
# which then compacts its heap.
def keep_pair(chain) = [chain, 1]
def make_garbage(step) = [[step], [step], [step]]

def work(chain)
  1_000_000.times do |step|
    chain = keep_pair(chain)
    make_garbage(step)
  end
  chain
end

$chain = work(nil)
child = fork do
  $chain = work($chain)
  GC.compact
  exit!(0)
end
Process.wait(child)
exit!($?.success?)
