$(BUILD)/tests/programs/future_interpreters: LDLIBS := -rdynamic
