# Fails if another tracer misses a birth, or if YJIT loses its code. Each part lasts for many windows.
require "objspace"

def churn = 300_000.times { |number| [number] }
def keep_pair(chain) = [chain, 1]

TracePoint.new(:class) {}.enable
if defined?(RubyVM::YJIT) && RubyVM::YJIT.enabled?
  size = -> { RubyVM::YJIT.runtime_stats[:inline_code_size] }
  40.times { size.call }
  3.times { churn }
  before = size.call
  10.times { churn }
  abort "YJIT compiled #{size.call - before} more bytes" if size.call - before > 2000 || !RubyVM::YJIT.enabled?
end

ObjectSpace.trace_object_allocations do
  traced = Array.new(50_000) { |number| [number] }
  missed = traced.count { |object| !ObjectSpace.allocation_sourceline(object) }
  abort "the other tracer missed #{missed} objects" if missed > 0
end

1_500_000.times { $chain = keep_pair($chain) }
GC.start
exit!(0)
