# `make run` resets the board a thousand times while it works. `make run PASSES=` builds it with no cuts.

CC = kerf-cc
QEMU = qemu-system-arm
PASSES = -passes=idem:persistent=.persistent
TARGET = --target=thumbv7m-none-eabi -mcpu=cortex-m3
CFLAGS = -O2 -g

firmware.elf: app.c board.c checkpoint.c startup.c board.h link.ld
	$(CC) $(PASSES) --keep-ir ir $(TARGET) $(CFLAGS) -ffreestanding $(filter %.c,$^) \
	    -nostdlib -fuse-ld=lld -T link.ld -Wl,--gc-sections,-z,norelro -o $@

# With -icount a timer's tick is shorter than an instruction, and a run repeats exactly.
run: firmware.elf
	@$(QEMU) -M mps2-an385 -icount shift=6,sleep=off -display none -nic none -monitor none -serial stdio \
	    -semihosting -kernel $<

clean:
	rm -rf firmware.elf ir

.PHONY: run clean
