MEMORY {
    flash : ORIGIN = 0x00000000, LENGTH = 256K
    ram : ORIGIN = 0x20000000, LENGTH = 4K
    fram : ORIGIN = 0x20100000, LENGTH = 64K
}

PHDRS {
    code PT_LOAD;
    data PT_LOAD;
}

ENTRY(Reset_Handler)

SECTIONS {
    .text : { KEEP(*(.isr_vector)) *(.text*) *(.rodata*) . = ALIGN(4); } >flash :code
    .init_array : { __init_array_start = .; KEEP(*(SORT(.init_array.*) .init_array)) __init_array_end = .; } >flash :code
    /DISCARD/ : { *(.ARM.exidx*) }
    .data : { ram_start = .; *(.data*) . = ALIGN(4); data_end = .; } >ram AT>flash :data
    data_image = LOADADDR(.data);
    .bss (NOLOAD) : { *(.bss*) . = ALIGN(4); bss_end = .; } >ram :NONE
    stack_top = ORIGIN(ram) + LENGTH(ram);

    /* In no segment, or qemu would load it afresh at each reset. */
    .persistent (NOLOAD) : { *(.persistent*) } >fram :NONE
}
