# Objects of known classes in known numbers, beside buffers of numbers that start as an object would.
module Shop
  class Order
    @tags = ["new"]
    @lines = {} of Int32 => Int32

    def initialize(@note : String)
    end
  end

  class Receipt
    def initialize(@total : Int64, @tax : Int64)
    end
  end

  class Store
    class_getter orders = [] of Order
    class_getter receipts = {} of Int32 => Receipt
    class_getter numbers = [] of Pointer(Int32)
  end
end

5000.times { |number| Shop::Store.orders << Shop::Order.new(number.to_s.rjust(2000)) }
30_000.times { |number| Shop::Store.receipts[number] = Shop::Receipt.new(number.to_i64, 0) }
order_number = Shop::Store.orders[0].crystal_type_id
4000.times { Shop::Store.numbers << Pointer(Int32).malloc(8, order_number) }
puts "ready"
STDOUT.flush
sleep
