# keep_pair keeps 40 MB of slots, all in pages that GC.start has emptied but for a few objects.
def keep_pair(chain) = [chain, 1]

all = Array.new(1_200_000) { [] }
$few = all.each_slice(100).map(&:first)
all.clear
GC.start
1_000_000.times { $chain = keep_pair($chain) }
exit!(0)
