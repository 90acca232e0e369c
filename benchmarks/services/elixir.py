from support.service import Run, Service

APPLICATION = r"""
defmodule Sessions do
  use GenServer
  def init(sessions), do: {:ok, sessions}

  def handle_call({:open, id}, _from, sessions) do
    key = if @LEAKS@, do: id, else: rem(id, 20)
    {:reply, :ok, Map.put(sessions, key, Enum.to_list(id..(id + 3000)))}
  end
end

{:ok, _} = GenServer.start(Sessions, %{}, name: Sessions)
{:ok, listener} = :gen_tcp.listen(@PORT@, [:binary, ip: {127, 0, 0, 1}, active: false, reuseaddr: true])

Enum.each(Stream.iterate(0, &(&1 + 1)), fn id ->
  {:ok, client} = :gen_tcp.accept(listener)
  :gen_tcp.recv(client, 0)
  GenServer.call(Sessions, {:open, id}, :infinity)
  :gen_tcp.send(client, "HTTP/1.0 200 OK\r\n\r\nok")
  :gen_tcp.close(client)
end)
"""


def command(run: Run) -> list[str]:
    return ["elixir", "--erl", "+S 2 +sbwt none +sbwtdcpu none +sbwtdio none", run.write("shop.exs", APPLICATION)]


SERVICE = Service("Elixir", "a GenServer's map gains a session for each request", "it has 20 sessions",
                  "leak", "Sessions", command)
