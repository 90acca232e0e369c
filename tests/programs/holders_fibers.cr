# The main fiber holds 10 MB and a waiting one 20 MB, while a third runs with 30 MB.
lib LibWait
  fun pause : Int32
end

def buffers(megabytes) : Array(Bytes)
  Array.new(megabytes * 100) { Bytes.new(10_000) }
end

def hold(megabytes, &)
  held = buffers(megabytes)
  yield
  puts held.size
end

spawn { hold(20) { sleep } }
spawn do
  hold(30) do
    LibC.write(1, "ready\n", 6)
    LibWait.pause
  end
end
hold(10) { sleep }
