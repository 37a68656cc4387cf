program: main.o codec.o
	$(CC) $(CFLAGS) $^ -o $@

-include main.d codec.d
