# Sessions keeps about 26 MB in the state of its process. Shop.Cart keeps 20 MB of binaries twice.
defmodule Sessions do
  use GenServer
  def init(state), do: {:ok, state}
  def handle_call({:put, key, value}, _from, state), do: {:reply, :ok, Map.put(state, key, value)}
end

defmodule Shop.Cart do
  def fill!(size), do: [:binary.copy("x", size)]
  def fill_each(sizes), do: [Enum.map(sizes, fn size -> [:binary.copy("y", size)] end)]
end

{:ok, sessions} = GenServer.start(Sessions, %{})
for key <- 1..2000, do: GenServer.call(sessions, {:put, key, Enum.to_list(key..(key + 800))})
:persistent_term.put(:kept, {Shop.Cart.fill!(20_000_000), Shop.Cart.fill_each([20_000_000])})
:erlang.garbage_collect(sessions)
{:total_heap_size, words} = Process.info(sessions, :total_heap_size)
IO.puts(words * 8)
System.halt()
