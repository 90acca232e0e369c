# Keeps 20 MB of objects for each line that it reads, and answers it.
KEPT = []

def keep
  KEPT << Array.new(450_000) { Object.new }
end

def drop
  Array.new(450_000) { Object.new }.size
end

$stdout.sync = true
while $stdin.gets
  drop
  keep
  GC.start
  puts
end
