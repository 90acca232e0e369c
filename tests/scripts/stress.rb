# Threads, fibers, exceptions, compaction, forks and shutdown, all at once. Prints a digest of what it computed.
require "digest"
require "json"
require ARGV.fetch(0)

def work(seed)
  Array.new(300) do |step|
    text = JSON.generate("key#{seed}" => ["v" * (step * 7), step])
    # A new method each time, so that code is freed and its addresses are used again.
    made = Class.new { define_method(:call) { JSON.parse(text) } }.new.call
    raise ArgumentError, text if (step % 7).zero?

    churn_unlocked
    Enumerator.new { |items| items << made }.next.to_a.flatten.join
  rescue ArgumentError => e
    e.message + e.backtrace_locations.first.lineno.to_s
  end.join
end

threads = Array.new(4) { |seed| Thread.new { work(seed) } }
Thread.new { loop { churn_unlocked } }
children = Array.new(3) do |seed|
  sleep 0.02
  GC.compact
  fork { exit(work(seed).size > 1000 && GC.compact ? 0 : 1) }
end
at_exit { work(9) }
puts Digest::MD5.hexdigest(threads.map(&:value).join)
exit(children.all? { |child| Process.wait2(child).last.success? })
