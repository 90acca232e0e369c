# Each method leaks 20 MB once, under a stack of its own shape.
require ARGV.fetch(0)

KEPT = []

def keep = KEPT << ("x" * 20_000_000)
def locked = leak_locked
def unlocked = leak_unlocked
def inner = [1].each { leak_locked }
def outer = call_back { inner }
def größe = keep
def descend(depth) = depth.zero? ? keep : [1].each { descend(depth - 1) }
def in_thread = keep
def in_fiber = keep

locked
unlocked
outer
größe
descend(500)
Thread.new { in_thread }.join
Fiber.new { in_fiber }.resume
