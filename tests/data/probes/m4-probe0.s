@ Frozen: a generated program (seed 900001, no doubles), as GCC 12 compiled it for the M4 with -O1.
	.text
	.align	1
	.syntax unified
	.thumb
	.thumb_func
	.type	next_noise, %function
next_noise:
	ldr	r3, .L2
	ldr	r2, [r3]
	ldr	r1, .L2+4
	ldr	r0, .L2+8
	mla	r0, r1, r2, r0
	str	r0, [r3]
	bx	lr
.L3:
	.align	2
.L2:
	.word	.LANCHOR0
	.word	1664525
	.word	1013904223
	.size	next_noise, .-next_noise
	.align	1
	.syntax unified
	.thumb
	.thumb_func
	.type	function0, %function
function0:
	push	{r4, r5, r6, r7}
	ldr	r5, .L6
	ldr	r3, [r5, #4]
	ldr	r6, [r0, #8]
	ldr	r4, [r0]
	subs	r1, r3, #6
	ldr	r7, [r0, #4]
	add	r1, r1, r7
	and	ip, r6, #1
	add	r1, r1, ip
	ldr	r0, [r0, #12]
	ubfx	r0, r0, #4, #4
	add	r0, r5, r0, lsl #2
	ldr	r0, [r0, #8]
	add	r1, r1, r0
	ands	r3, r3, r6
	subs	r3, r3, #255
	eor	r3, r3, #1
	add	r1, r1, r3
	ldr	r3, .L6+4
	umull	r0, r3, r3, r4
	lsrs	r3, r3, #7
	add	r3, r3, r3, lsl #2
	sub	r3, r4, r3, lsl #5
	ldr	r0, [r5, #1032]
	adds	r0, r0, #10
	ldr	r3, [r2, r3, lsl #2]
	add	r0, r0, r3
	ands	r0, r0, r4
	add	r0, r0, r1
	pop	{r4, r5, r6, r7}
	bx	lr
.L7:
	.align	2
.L6:
	.word	.LANCHOR0
	.word	-858993459
	.size	function0, .-function0
	.align	1
	.global	function1
	.syntax unified
	.thumb
	.thumb_func
	.type	function1, %function
function1:
	push	{r4, r5, r6, r7, lr}
	mov	ip, r0
	ldr	r6, [sp, #20]
	ldr	r1, [sp, #24]
	ldr	r0, [r0, #12]
	add	lr, r0, #249
	ldr	r4, .L18
	ldr	r4, [r4, #1032]
	cmp	r4, r3
	it	cc
	movcc	r0, r3
	eor	lr, lr, r0
	mov	r0, lr
	add	r4, r4, r1
	uxtb	r5, r6
	ldrsb	r5, [r2, r5]
	subs	r5, r4, r5
	ldr	r4, .L18
	str	r5, [r4, #1032]
	rsb	r4, r3, #250
	add	r4, r4, lr
	lsls	r4, r4, #1
	str	r4, [ip, #12]
	ldr	r7, [ip]
	ldr	r4, [ip, #4]
	cmp	r7, r4
	bcs	.L10
	cmp	lr, r6
	bcs	.L11
.L10:
	add	r7, r7, r1
	cmp	r7, #16
	beq	.L11
	eor	r3, r3, lr
	cmp	r3, r1
	beq	.L12
	ubfx	r3, r6, #0, #10
	adds	r3, r3, #1
	sdiv	r0, r1, r3
	mls	r0, r3, r0, r1
	ldr	r3, [ip, #16]
	eors	r6, r6, r3
	mul	r0, r6, r0
	eor	r0, r0, lr
.L12:
	lsrs	r3, r5, #1
	ldr	r6, .L18+4
	umull	r6, r3, r6, r3
	lsrs	r3, r3, #2
	movs	r6, #42
	mls	r5, r6, r3, r5
	ldrsb	r2, [r2, r5]
	movs	r3, #40
.L13:
	cbz	r2, .L11
	cmp	r1, r4
	blt	.L11
	add	r1, r1, r0
	subs	r3, r3, #1
	bne	.L13
.L11:
	pop	{r4, r5, r6, r7, pc}
.L19:
	.align	2
.L18:
	.word	.LANCHOR0
	.word	818089009
	.size	function1, .-function1
	.align	1
	.global	function2
	.syntax unified
	.thumb
	.thumb_func
	.type	function2, %function
function2:
	push	{r4, r5, r6, r7, r8, r9, lr}
	mov	ip, r0
	ldr	r3, .L31
	ldr	r0, [r3, #4]
	adds	r6, r0, #1
	orrs	r6, r6, r1
	orr	r6, r6, #3
	ldr	r2, [ip, #12]
	ldr	r4, [ip, #4]
	adds	r5, r2, r4
	ldrb	r2, [ip]	@ zero_extendqisi2
	add	r2, r3, r2, lsl #2
	ldr	r2, [r2, #8]
	orr	r2, r2, #255
	subs	r5, r5, r2
	ldr	r3, [r3, #1936]
	cmp	r3, r6
	beq	.L21
	ldr	r2, .L31
	ldrsb	r3, [r2, #2063]
	eors	r3, r3, r0
	ldr	r2, [r2, #1036]
	cmp	r3, r2
	beq	.L22
	cbz	r5, .L22
	cmp	r6, #4
	ble	.L22
	ldr	r3, .L31
	ldr	r6, [r3, #20]
	eors	r6, r6, r1
.L22:
	ldr	r2, .L31
	ldr	r3, [r2, #1032]
	eors	r3, r3, r1
	str	r3, [r2, #1032]
	add	r1, r1, r5
	ldr	r3, [ip, #8]
	eors	r3, r3, r1
	str	r3, [ip, #8]
.L21:
	ldr	r3, .L31
	ldrsb	r9, [r3, #2308]
	eor	r9, r9, r0
	ldr	r3, [ip]
	add	r9, r9, r3
	add	r9, r9, r5
	ldr	r3, .L31+4
	ldr	r3, [r3, #28]
	cmp	r3, #0
	ble	.L24
	movs	r4, #0
	ldr	r7, .L31
	add	lr, r7, #1040
	mov	r0, r4
	ldr	r8, .L31+4
	b	.L23
.L25:
	subs	r2, r2, #1
	cmp	r3, lr
	beq	.L30
.L26:
	ldr	r1, [r3, #-4]!
	cmp	r1, #128
	bne	.L25
	ldr	r1, [ip, #4]
	orrs	r1, r1, r2
	str	r1, [ip, #4]
	str	r0, [ip, #8]
	b	.L25
.L30:
	adds	r4, r4, #1
	ldr	r3, [r8, #28]
	cmp	r3, r4
	ble	.L24
.L23:
	add	r3, r7, #1280
	add	r2, r5, #60
	b	.L26
.L24:
	add	r0, r6, r9
	pop	{r4, r5, r6, r7, r8, r9, pc}
.L32:
	.align	2
.L31:
	.word	.LANCHOR0
	.word	.LANCHOR1
	.size	function2, .-function2
	.align	1
	.global	function3
	.syntax unified
	.thumb
	.thumb_func
	.type	function3, %function
function3:
	push	{r4, r5, r6, r7, r8, r9, r10, fp, lr}
	sub	sp, sp, #28
	mov	r5, r0
	ldr	r4, [r0, #12]
	ldr	r3, [r0]
	cmp	r3, r4
	beq	.L77
	ldr	r6, .L83
	add	r1, r6, #8
	addw	r3, r6, #2060
	mov	r2, r1
	bl	function0
	str	r0, [r5, #8]
	uxtb	r3, r4
	add	r3, r6, r3, lsl #2
	ldr	r3, [r3, #1036]
	orrs	r3, r3, r4
	add	r3, r3, r4
	str	r3, [r6, #1032]
.L36:
	ldr	r3, .L83+4
	ldr	r3, [r3, #92]
	cmp	r3, #0
	ble	.L45
	ldr	r2, [r5, #4]
	str	r2, [sp]
	ldr	r3, .L83
	ldr	r1, [r3, #1040]
	str	r1, [sp, #12]
	adds	r3, r3, #8
	mov	r7, r3
	str	r3, [sp, #16]
	mov	r8, r3
	movs	r6, #0
	sub	r9, r3, #8
	addw	r3, r9, #2060
	str	r3, [sp, #4]
	str	r7, [sp, #8]
	ldr	r10, .L83+4
	add	r3, r2, #512
	str	r3, [sp, #20]
	b	.L44
.L77:
	ldr	r3, .L83+4
	ldr	r3, [r3, #204]
	cmp	r3, #0
	ble	.L36
	ldr	r2, .L83+4
	ldr	r10, [r2, #72]
	mov	fp, #0
	ldr	r8, .L83
	addw	r9, r8, #2060
	add	r7, r8, #8
	str	r4, [sp]
	mov	r4, r3
.L38:
	movs	r6, #0
.L37:
	mov	r3, r9
	mov	r2, r7
	mov	r1, r7
	mov	r0, r5
	bl	function0
	str	r0, [r8, #1032]
	adds	r6, r6, #1
	cmp	r10, r6
	bgt	.L37
	add	fp, fp, #1
	cmp	fp, r4
	bne	.L38
	ldr	r4, [sp]
	eor	r4, r4, #96
	b	.L36
.L78:
	ldr	r1, [r9, #4]
	ldr	r3, .L83+8
	mul	r2, r3, r4
	orrs	r2, r2, r1
	ldr	r3, [r9, #1032]
	subs	r3, r3, r2
	str	r3, [r9, #1032]
	ldr	r2, [r7]
	ldr	r0, [sp, #12]
	eors	r2, r2, r0
	str	r2, [r5, #12]
	ldr	r2, [r10, #16]
	cmp	r2, #0
	ble	.L40
	addw	ip, r9, #1036
	add	fp, ip, r2, lsl #2
	ldr	r0, [sp, #16]
	ldr	r2, [sp, #20]
	add	lr, r2, r3
.L41:
	add	r4, lr, r1
	ldr	r3, [ip], #4
	ldr	r2, [r0], #4
	subs	r3, r3, #255
	subs	r2, r2, r4
	orrs	r3, r3, r2
	eors	r1, r1, r3
	cmp	ip, fp
	bne	.L41
	str	r1, [r9, #4]
.L40:
	adds	r6, r6, #1
	adds	r7, r7, #4
	add	r8, r8, #12
	ldr	r3, [r10, #92]
	cmp	r3, r6
	ble	.L45
.L44:
	sub	r3, r6, #255
	ldr	r2, [sp]
	cmp	r2, r3
	beq	.L78
	ldr	r3, [r8, #16]
	ldr	r2, [r7, #4]
	subs	r2, r3, r2
	ldr	r3, [r5, #12]
	orr	r3, r3, r2, lsr #24
	str	r3, [r5, #12]
	lsls	r3, r4, #1
	bne	.L40
	ldr	r3, [sp, #4]
	ldr	r2, [sp, #8]
	mov	r1, r2
	mov	r0, r5
	bl	function0
	mov	r4, r0
	lsls	r2, r0, #1
	movs	r3, #36
.L43:
	subs	r3, r3, #1
	beq	.L40
	cmp	r2, #0
	beq	.L43
	b	.L40
.L45:
	ldr	r3, .L83
	ldr	r2, [r3, #4]
	ldr	r3, [r5, #4]
	cmp	r3, r2
	beq	.L79
.L47:
	ldr	r3, .L83
	add	r2, r3, #8
	str	r2, [sp]
	add	r0, r3, #116
	addw	lr, r3, #1140
	addw	r6, r3, #2086
	mov	ip, #26
	mov	r1, r3
	adds	r3, r3, #164
	mov	r8, r6
	b	.L62
.L79:
	ldr	r3, .L83
	ldr	r1, [r3, #1032]
	and	r1, r1, #63
	add	r3, r3, r1, lsl #2
	ubfx	r2, r2, #0, #9
	ldr	r1, [r3, #1036]
	eors	r1, r1, r2
	str	r1, [r3, #1036]
	b	.L47
.L55:
	sub	r2, r4, #8160
	subs	r2, r2, #31
	add	r6, r2, r9
	ldr	r2, [lr]
	subs	r2, r6, r2
	ldr	r6, [r7]
	add	r2, r2, r6
	str	r2, [r5, #4]
.L48:
	ldr	r7, [r5, #8]
	ldr	r10, [r1, #1032]
	ldrb	r9, [r1, #1693]	@ zero_extendqisi2
	ldr	r2, [r1, #4]
	ldr	r6, [sp]
	mov	fp, #0
	add	r9, r9, r1
	b	.L59
.L54:
	add	r9, r9, #48
	ldrsb	r4, [r8, #2]
	add	r4, r4, r9
	add	r4, r9, r4, lsl #30
	b	.L48
.L53:
	ldr	r2, [r7]
	add	r2, r2, r4
	ldr	r4, [r7, #12]
	subs	r4, r2, r4
	ldr	r2, [r5, #8]
	cmp	r4, #15
	beq	.L80
.L56:
	add	r6, r6, r2
	str	r6, [r5, #8]
	ldrsb	r6, [r8]
	ldr	r2, [r5, #4]
	add	r2, r2, r6
	str	r2, [r5, #4]
	b	.L48
.L80:
	ldrsb	r6, [r8]
	ldr	r7, .L83
	ldr	r7, [r7, #20]
	cmp	r6, r7
	ite	ge
	movge	r6, #0
	movlt	r6, #1
	b	.L56
.L51:
	ldr	r6, [lr, #16]
	ldr	r7, [r5, #8]
	ldr	r2, [r5]
	mla	r2, r7, r6, r2
	str	r2, [r5]
	add	r2, r4, #31
	strb	r2, [r8]
	b	.L48
.L50:
	sub	r2, r9, r10
	asrs	r2, r2, #24
	sub	r4, r4, r2, lsr #16
	ldr	r2, [lr]
	eors	r2, r2, r4
	adds	r2, r2, #7
	lsls	r2, r2, #2
	ldr	r6, .L83
	str	r2, [r6, #1032]
	b	.L48
.L57:
	eor	r4, r4, r10
.L58:
	adds	r6, r6, #4
	cmp	r3, r6
	beq	.L81
.L59:
	cmp	r7, #2
	bhi	.L57
	ldrsb	fp, [r9, #2060]
	eor	fp, fp, #4
	add	fp, fp, r2
	ldr	r2, [r6]
	sub	fp, fp, r2
	ldr	r2, [r6, #16]
	sub	r2, fp, r2
	mov	fp, #1
	b	.L58
.L81:
	cmp	fp, #0
	beq	.L61
	str	r2, [r1, #4]
.L61:
	add	ip, ip, #-1
	sub	lr, lr, #4
	add	r8, r8, #-1
	ldr	r2, .L83+12
	cmp	r0, r2
	beq	.L82
.L62:
	subs	r0, r0, #4
	mov	r7, r0
	ldr	r6, [r0]
	cmp	r6, #0
	bne	.L48
	mov	r9, ip
	tst	ip, #3
	bne	.L49
	ldrb	r2, [r1, #7]	@ zero_extendqisi2
	add	r2, r1, r2, lsl #2
	ldr	r2, [r2, #8]
	ldr	r10, .L83+16
	eor	r10, r2, r10
	ldr	r2, [r5, #4]
	orr	r2, r2, r10
	str	r2, [r5, #4]
.L49:
	ldr	r10, [r1, #4]
	and	r2, r10, #7
	cmp	r2, #3
	bhi	.L50
	adr	fp, .L52
	ldr	pc, [fp, r2, lsl #2]
	.p2align 2
.L52:
	.word	.L55+1
	.word	.L54+1
	.word	.L53+1
	.word	.L51+1
	.p2align 1
.L82:
	vmov	s15, r4	@ int
	vcvt.f32.u32	s0, s15
	add	sp, sp, #28
	pop	{r4, r5, r6, r7, r8, r9, r10, fp, pc}
.L84:
	.align	2
.L83:
	.word	.LANCHOR0
	.word	.LANCHOR1
	.word	-544476813
	.word	.LANCHOR0+12
	.word	-1624426870
	.size	function3, .-function3
	.align	1
	.global	work
	.syntax unified
	.thumb
	.thumb_func
	.type	work, %function
work:
	push	{r4, r5, r6, r7, lr}
	sub	sp, sp, #12
	ldr	r4, .L92
	addw	r7, r4, #2060
	add	r6, r4, #8
	addw	r5, r4, #2316
	mov	r3, r7
	mov	r2, r6
	mov	r1, r6
	mov	r0, r5
	bl	function0
	str	r0, [r4, #1032]
	ldrb	r3, [r4, #2327]	@ zero_extendqisi2
	add	r3, r4, r3, lsl #2
	ldrb	r2, [r3, #8]	@ zero_extendqisi2
	add	r2, r4, r2, lsl #2
	ldr	r3, [r4, #2316]
	adds	r3, r3, #245
	ldr	ip, [r2, #1036]
	ldr	r2, [r4, #4]
	subs	r1, r0, r2
	ldr	r2, .L92+4
	orrs	r2, r2, r1
	str	r2, [sp, #4]
	str	r0, [sp]
	add	r3, r3, ip
	mov	r2, r7
	mov	r1, r6
	mov	r0, r5
	bl	function1
	str	r0, [r4, #4]
	ldr	r3, [r4, #1064]
	and	r3, r3, #63
	add	r3, r4, r3, lsl #2
	ldr	r2, [r3, #8]
	ldr	r3, [r4, #2316]
	eors	r2, r2, r3
	ldr	r3, [r4, #2328]
	subs	r2, r2, r3
	ldr	r3, .L92+8
	umull	r1, r3, r3, r0
	lsrs	r3, r3, #4
	add	r3, r3, r3, lsl #1
	sub	r0, r0, r3, lsl #3
	add	r0, r0, r4
	ldrsb	r1, [r0, #2060]
	add	r1, r1, r2
	mov	r0, r5
	bl	function2
	str	r0, [r4, #2320]
	mov	r0, r5
	bl	function3
	vabs.f32	s14, s0
	vldr.32	s15, .L92+12
	vcmpe.f32	s14, s15
	vmrs	APSR_nzcv, FPSCR
	itte	mi
	vcvtmi.s32.f32	s15, s0
	vmovmi	r3, s15	@ int
	movpl	r3, #0
	ldr	r2, .L92
	str	r3, [r2, #2316]
	add	sp, sp, #12
	pop	{r4, r5, r6, r7, pc}
.L93:
	.align	2
.L92:
	.word	.LANCHOR0
	.word	-1700428577
	.word	-1431655765
	.word	1315859240
	.size	work, .-work
	.align	1
	.global	reset
	.syntax unified
	.thumb
	.thumb_func
	.type	reset, %function
reset:
	push	{r3, r4, r5, r6, r7, lr}
	ldr	r4, .L106
	ldr	r3, .L106+4
	str	r3, [r4]
	bl	next_noise
	ldr	r3, .L106+8
	umull	r3, r2, r0, r3
	ldr	r1, .L106+12
	mla	r2, r1, r0, r2
	lsrs	r3, r3, #7
	orr	r3, r3, r2, lsl #25
	str	r3, [r4, #4]
	bl	next_noise
	lsrs	r0, r0, #28
	ittte	eq
	moveq	r3, r4
	ldreq	r3, [r3]
	lsreq	r3, r3, #9
	movne	r3, #0
	ldr	r5, .L106
	str	r3, [r5, #1032]
	bl	next_noise
	ldr	r4, .L106+8
	ldr	r6, .L106+12
	umull	r3, r2, r0, r4
	mla	r2, r6, r0, r2
	lsrs	r3, r3, #7
	orr	r3, r3, r2, lsl #25
	str	r3, [r5, #2316]
	bl	next_noise
	umull	r3, r2, r0, r4
	mla	r2, r6, r0, r2
	lsrs	r3, r3, #7
	orr	r3, r3, r2, lsl #25
	str	r3, [r5, #2320]
	bl	next_noise
	umull	r3, r2, r0, r4
	mla	r2, r6, r0, r2
	lsrs	r3, r3, #7
	orr	r3, r3, r2, lsl #25
	str	r3, [r5, #2324]
	bl	next_noise
	lsrs	r0, r0, #28
	ittte	eq
	moveq	r3, r5
	ldreq	r3, [r3]
	lsreq	r3, r3, #9
	movne	r3, #0
	ldr	r5, .L106
	str	r3, [r5, #2328]
	bl	next_noise
	ldr	r3, .L106+8
	umull	r3, r2, r0, r3
	ldr	r1, .L106+12
	mla	r2, r1, r0, r2
	lsrs	r3, r3, #7
	orr	r3, r3, r2, lsl #25
	str	r3, [r5, #2332]
	adds	r4, r5, #4
	addw	r5, r5, #1028
.L97:
	bl	next_noise
	lsrs	r0, r0, #26
	str	r0, [r4, #4]!
	cmp	r4, r5
	bne	.L97
	ldr	r6, .L106
	add	r4, r6, #1032
	addw	r6, r6, #2056
	ldr	r5, .L106+8
	ldr	r7, .L106+12
.L98:
	bl	next_noise
	umull	r3, r2, r0, r5
	mla	r2, r7, r0, r2
	lsrs	r3, r3, #7
	orr	r3, r3, r2, lsl #25
	str	r3, [r4, #4]!
	cmp	r4, r6
	bne	.L98
	ldr	r5, .L106
	addw	r4, r5, #2059
	addw	r5, r5, #2315
.L99:
	bl	next_noise
	lsrs	r0, r0, #26
	strb	r0, [r4, #1]!
	cmp	r4, r5
	bne	.L99
	pop	{r3, r4, r5, r6, r7, pc}
.L107:
	.align	2
.L106:
	.word	.LANCHOR0
	.word	900001
	.word	2135587861
	.word	-1640531527
	.size	reset, .-reset
	.global	table2
	.global	table1
	.global	table0
	.global	global1
	.global	global0
	.global	the_state
	.global	trips
	.data
	.align	2
	.set	.LANCHOR1,. + 0
	.type	trips, %object
	.size	trips, 260
trips:
	.word	0
	.word	1
	.word	2
	.word	3
	.word	4
	.word	5
	.word	6
	.word	7
	.word	8
	.word	9
	.word	10
	.word	11
	.word	12
	.word	13
	.word	14
	.word	15
	.word	16
	.word	17
	.word	18
	.word	19
	.word	20
	.word	21
	.word	22
	.word	23
	.word	24
	.word	25
	.word	26
	.word	27
	.word	28
	.word	29
	.word	30
	.word	31
	.word	32
	.word	33
	.word	34
	.word	35
	.word	36
	.word	37
	.word	38
	.word	39
	.word	40
	.word	41
	.word	42
	.word	43
	.word	44
	.word	45
	.word	46
	.word	47
	.word	48
	.word	49
	.word	50
	.word	51
	.word	52
	.word	53
	.word	54
	.word	55
	.word	56
	.word	57
	.word	58
	.word	59
	.word	60
	.word	61
	.word	62
	.word	63
	.word	64
	.bss
	.align	2
	.set	.LANCHOR0,. + 0
	.type	noise, %object
	.size	noise, 4
noise:
	.space	4
	.type	global0, %object
	.size	global0, 4
global0:
	.space	4
	.type	table0, %object
	.size	table0, 1024
table0:
	.space	1024
	.type	global1, %object
	.size	global1, 4
global1:
	.space	4
	.type	table1, %object
	.size	table1, 1024
table1:
	.space	1024
	.type	table2, %object
	.size	table2, 256
table2:
	.space	256
	.type	the_state, %object
	.size	the_state, 20
the_state:
	.space	20
