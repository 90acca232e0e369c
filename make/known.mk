# The assembler embeds these lists, so the compiler's record of what a file includes misses them.
$(BUILD)/objects/exporter/profile/known.o: $(wildcard exporter/profile/known/*.txt)
