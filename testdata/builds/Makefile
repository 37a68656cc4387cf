# Builds MAIN against an archive of SOURCES, knowing nothing of kerf.

objects = $(notdir $(SOURCES:.c=.o))
main = main-$(notdir $(MAIN:.c=.o))
vpath %.c $(dir $(SOURCES))
CPPFLAGS += -MMD -MP

program: $(main) libparts.a
	$(CC) $(LDFLAGS) $^ -lm -o $@

$(main): $(MAIN)
	$(COMPILE.c) $< -o $@

libparts.a: $(objects)
	$(AR) rcs $@ $^

-include $(wildcard *.d)
