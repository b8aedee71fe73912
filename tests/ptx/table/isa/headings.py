"""The opcodes that the headings of section 9.7 name. An opcode is listed where it first appears."""

SECTIONS = {
    "9.7.1": "add sub mul mad clmad mul24 mad24 sad div rem abs neg min max popc clz bfind fns brev bfe bfi szext "
    "bmsk dp4a dp2a",
    "9.7.2": "addc subc madc",
    "9.7.3": "testp copysign fma rcp sqrt rsqrt sin cos lg2 ex2 tanh",
    "9.7.7": "set setp selp slct",
    "9.7.9": "and or xor not cnot lop3 shf shl shr",
    "9.7.10": "mov shfl prmt ld ldu st multimem prefetch prefetchu applypriority discard createpolicy isspacep cvta "
    "cvt mapa getctarank cp tensormap spcompress spdecompress",
    "9.7.11": "fabric",
    "9.7.12": "tex tld4 txq istypep",
    "9.7.13": "suld sust sured suq",
    "9.7.14": "bra brx call ret exit",
    "9.7.15": "bar barrier membar fence atom red vote match activemask redux griddepcontrol elect mbarrier "
    "clusterlaunchcontrol",
    "9.7.16": "wmma mma ldmatrix stmatrix movmatrix",
    "9.7.17": "wgmma",
    "9.7.18": "tcgen05",
    "9.7.19": "stacksave stackrestore alloca",
    "9.7.20": "vadd vsub vabsdiff vmin vmax vshl vshr vmad vset vadd2 vsub2 vavrg2 vabsdiff2 vmin2 vmax2 vset2 "
    "vadd4 vsub4 vavrg4 vabsdiff4 vmin4 vmax4 vset4",
    # `trace` is new in ISA 9.5: see `departures.newer`.
    "9.7.21": "brkpt nanosleep pmevent trap setmaxnreg trace",
}

SECTION_OF = {opcode: section for section, opcodes in SECTIONS.items() for opcode in opcodes.split()}
