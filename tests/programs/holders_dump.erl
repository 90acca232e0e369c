%% Pins a different number of megabytes in each way that a process can, and then writes a crash dump.
-module(holders_dump).
-export([main/0]).

main() ->
    start(slicer, fun() -> <<_:8/binary, Slice:200/binary, _/binary>> = megabytes(1), Slice end),
    start(keeper, fun() -> put(key, megabytes(2)), 'an atom\n=end\nwith lines' end),
    start(laggard, fun() -> self() ! {unread, megabytes(3)}, ok end),
    start(closure, fun() -> Binary = megabytes(4), fun() -> Binary end end),
    start(sharer, fun() -> Binary = megabytes(5), start(other_sharer, fun() -> Binary end), [Binary, Binary] end),
    start(publisher, fun() -> persistent_term:put(key, megabytes(6)) end),
    start(librarian, fun() -> ets:insert(ets:new(books, []), [{N, N} || N <- lists:seq(1, 50000)]) end),
    halt("asked for").

megabytes(Count) ->
    binary:copy(<<Count>>, Count * 1000000).

start(Name, Make) ->
    Parent = self(),
    register(Name, spawn(fun() -> hold(Parent, Make()) end)),
    receive started -> ok end.

hold(Parent, Term) ->
    garbage_collect(),
    Parent ! started,
    receive never -> Term end.
