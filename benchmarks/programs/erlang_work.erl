%% Workers that decode, store and encode messages, or a loop that does nothing but allocate binaries.
-module(erlang_work).
-export([main/1]).

main([Kind, Rounds]) ->
    run(Kind, list_to_integer(Rounds)),
    halt(0).

run("allocate", 0) -> ok;
run("allocate", Rounds) ->
    _ = erlang:byte_size(binary:copy(<<Rounds:800>>)),
    run("allocate", Rounds - 1);
run("server", Rounds) ->
    Table = ets:new(orders, [public]),
    Self = self(),
    Workers = [spawn_link(fun() -> serve(Table, Self) end) || _ <- lists:seq(1, 8)],
    lists:foreach(
        fun(Round) ->
            [Worker ! term_to_binary(order(Round)) || Worker <- Workers],
            [receive {reply, _} -> ok end || _ <- Workers]
        end,
        lists:seq(1, Rounds)).

order(Id) ->
    #{id => Id, customer => integer_to_binary(Id rem 37), items => [{N, Id * N rem 101} || N <- lists:seq(1, 20)]}.

serve(Table, Client) ->
    receive
        Request ->
            #{id := Id, customer := Customer, items := Items} = Order = binary_to_term(Request),
            ets:insert(Table, {Id rem 1000, Order}),
            Dearest = lists:sublist(lists:keysort(2, Items), 5),
            Client ! {reply, iolist_to_binary(io_lib:format("~s: ~w", [Customer, Dearest]))},
            serve(Table, Client)
    end.
