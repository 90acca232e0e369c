%% Leaks in each of the VM's heaps, and a bounded state. In every story, churn/1 allocates more and keeps nothing.
-module(erlang_stories).
-behaviour(gen_server).
-export([main/1, atoms/0, init/1, handle_call/3, handle_cast/2]).

-define(STEPS, 400).
%% The VM doubles a bounded heap until about step 200, which must be early in the run even after a slow start.
-define(BOUNDED_STEPS, 2000).

main([Story]) ->
    ets:new(rows, [named_table, public]),
    register(keeper, spawn_link(fun() -> keep_state([]) end)),
    register(deaf, spawn_link(fun() -> receive stop -> ok end end)),
    {ok, Server} = gen_server:start_link({local, server}, ?MODULE, [], []),
    Pause = pause(Story),
    [step(Story, Step, Pause) || Step <- lists:seq(1, steps(Story))],
    {total_heap_size, Words} = process_info(Server, total_heap_size),
    io:format("server=~b~nets=~b processes=~b~n", [8 * Words, erlang:memory(ets), erlang:memory(processes)]),
    halt(0).

%% The VM allocates an atom while it holds the lock of their table.
atoms() ->
    lists:foreach(fun make_atom/1, lists:seq(1, 20000)),
    [{module, _} = code:ensure_loaded(Module) || Module <- [sets, digraph, zip, calendar]],
    halt(0).

make_atom(Number) -> {list_to_atom("atom_" ++ integer_to_list(Number))}.

init([]) -> {ok, []}.
handle_call({add, Cells}, _From, State) -> {reply, ok, [Cells | State]}.
handle_cast(_Request, State) -> {noreply, State}.

steps(bounded) -> ?BOUNDED_STEPS;
steps(_) -> ?STEPS.

%% A leak must outlast the start of the VM, however slow that was.
pause(bounded) -> 2;
pause(_) -> max(5, 5 * element(1, erlang:statistics(wall_clock)) div ?STEPS).

step(Story, Step, Pause) ->
    leak(Story, Step),
    churn(Step),
    timer:sleep(Pause).

leak(table, Step) -> insert_row(Step);
leak(mailbox, Step) -> send_unread(Step);
leak(state, Step) -> add_to_state(Step, ?STEPS);
leak(server, Step) -> gen_server:call(server, {add, cells(Step)});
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
