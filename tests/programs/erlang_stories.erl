%% Leaks in each of the VM's heaps, and a bounded state. In every story, churn/1 allocates more and keeps nothing.
-module(erlang_stories).
-export([main/1]).

-define(STEPS, 400).
%% The VM doubles a bounded heap until about step 200, which must be early in the run even after a slow start.
-define(BOUNDED_STEPS, 2000).

main([Story]) ->
    ets:new(rows, [named_table, public]),
    register(keeper, spawn_link(fun() -> keep_state([]) end)),
    register(deaf, spawn_link(fun() -> receive stop -> ok end end)),
    [step(Story, Step) || Step <- lists:seq(1, steps(Story))],
    io:format("ets=~b processes=~b~n", [erlang:memory(ets), erlang:memory(processes)]),
    halt(0).

steps(bounded) -> ?BOUNDED_STEPS;
steps(_) -> ?STEPS.

step(Story, Step) ->
    leak(Story, Step),
    churn(Step),
    timer:sleep(2).

leak(table, Step) -> insert_row(Step);
leak(mailbox, Step) -> send_unread(Step);
leak(state, Step) -> add_to_state(Step, ?STEPS);
leak(bounded, Step) -> add_to_state(Step, 50).

add_to_state(Step, Limit) ->
    keeper ! {add, Step, Limit, self()},
    receive added -> ok end.

%% 10,000 list cells are 160 kB, so each story keeps 64 MB.
cells(Step) -> lists:seq(Step, Step + 9999).

insert_row(Step) ->
    true = ets:insert(rows, {Step, cells(Step)}),
    ok.

send_unread(Step) ->
    deaf ! {unread, cells(Step)},
    ok.

keep_state(State) ->
    receive
        {add, Step, Limit, From} ->
            Grown = lists:sublist(grow_state(Step, State), Limit),
            From ! added,
            keep_state(Grown)
    end.

grow_state(Step, State) -> [cells(Step) | State].

churn(Step) ->
    byte_size(binary:copy(<<Step:64>>, 50000)) + length(cells(Step)).
