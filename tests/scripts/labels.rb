# Each method leaks 20 MB once, and prints its stack as this Ruby labels it, outermost first.
KEPT = []

def keep
  puts caller_locations(0).map(&:label).reverse.join(";")
  KEPT << ("x" * 20_000_000)
end

def once = yield

module Shop
  module Billing
    def charge = keep
    def self.call = keep
    module_function def tax = keep
  end

  module Audited
    def save = [super]
  end

  class Session
    include Billing
    prepend Audited
    @settings = {}
    def initialize(leaks = false) = leaks && keep
    def self.call = keep
    def save = keep
    def <<(_other) = keep
    def nested = once { once { keep } }
    def matched(text) = text =~ /x/ && keep
    def escaped = -> { keep }
    define_method(:generated) { keep }

    def rescued
      raise "failed"
    rescue RuntimeError
      once { keep }
    end
  end

  class Guest < Session; end
end

session = Shop::Session.new
Shop::Session.allocate.__send__(:initialize, true)
Shop::Billing.call
Shop::Billing.tax
Shop::Guest.call
Shop::Guest.new.charge
session.save
session << 1
session.nested
session.matched("x")
session.escaped.call
session.generated
session.rescued
def session.own = keep
session.own
anonymous = Class.new { def unnamed = keep }
anonymous.new.unnamed
$stdout.flush
exit!(0)
