# puppet with DWARF that inflates to 120 MB.
test-programs: $(BUILD)/tests/programs/heavy
$(BUILD)/tests/programs/heavy: $(BUILD)/tests/programs/puppet
	objcopy --dump-section .debug_str=$@.strings $< $@
	truncate -s 120000000 $@.strings
	objcopy --update-section .debug_str=$@.strings $@
	objcopy --compress-debug-sections=zlib $@
	rm $@.strings
