@ Frozen: a generated program (seed 900002, no doubles), as GCC 12 compiled it for the M4 with -O2.
	.text
	.align	1
	.p2align 2,,3
	.global	function0
	.syntax unified
	.thumb
	.thumb_func
	.type	function0, %function
function0:
	push	{r4, r5, r6, r7, r8, lr}
	ldrb	r3, [r0, #3]	@ zero_extendqisi2
	ldr	r4, .L9
	ldr	r6, [r0, #16]
	ldr	r2, [r0, #4]
	ldr	r5, [r4]
	ldrh	lr, [r0, #12]
	add	r3, r4, r3, lsl #2
	ldr	r3, [r3, #1028]
	ubfx	r3, r3, #8, #6
	add	r3, r4, r3, lsl #2
	ldr	r7, [r3, #4]
	ldr	r3, [r0, #20]
	add	r3, r3, r1
	subs	r3, r3, r2
	subs	r1, r1, #1
	orrs	r2, r2, r6
	eor	r8, r2, r1
	lsls	r1, r6, #17
	and	r1, r1, r5, ror #2
	ldrsh	r5, [r0, #14]
	mul	r2, r7, lr
	vmov	s0, r5	@ int
	cmp	r2, r3
	vcvt.f32.s32	s0, s0
	mov	r6, lr
	bcc	.L2
	addw	r3, r4, #2052
	mvn	r7, #2
	addw	r2, r4, #2055
	subs	r7, r7, r3
	eor	r5, r8, #11
	addw	r4, r4, #2098
	b	.L4
.L8:
	ldrh	lr, [r0, #12]
.L4:
	ldr	r3, [r0, #8]
	cmp	r5, #7
	mul	r3, r3, lr
	it	hi
	addhi	r6, r7, r2
	eor	r3, r3, #255
	ldrb	ip, [r2, #1]!	@ zero_extendqisi2
	add	r1, r1, r3
	eor	r3, ip, r1, lsr #16
	cmp	r4, r2
	strb	r3, [r2]
	mov	r3, r1
	bne	.L8
.L2:
	lsls	r3, r3, #1
	vmov	s15, r3	@ int
	vcvt.f32.u32	s14, s15
	vmov	s15, r1	@ int
	vmov	s13, r8	@ int
	vcvt.f32.s32	s15, s15
	vcvt.f32.s32	s13, s13
	vadd.f32	s15, s14, s15
	vmov	s14, r6	@ int
	vadd.f32	s15, s15, s13
	vcvt.f32.s32	s14, s14
	vadd.f32	s15, s15, s14
	vadd.f32	s0, s15, s0
	pop	{r4, r5, r6, r7, r8, pc}
.L10:
	.align	2
.L9:
	.word	.LANCHOR0
	.size	function0, .-function0
	.align	1
	.p2align 2,,3
	.global	function1
	.syntax unified
	.thumb
	.thumb_func
	.type	function1, %function
function1:
	push	{r4, r5, r6, r7, r8, r9, r10, fp, lr}
	ldr	r6, .L50
	sub	sp, sp, #52
	ldr	r5, [r6]
	str	r1, [sp, #4]
	uxtb	r4, r2
	mov	r10, r2
	ldrb	r2, [r0, #14]	@ zero_extendqisi2
	ldr	fp, [sp, #88]
	ldr	r1, [r1, r2, lsl #2]
	str	r0, [sp, #20]
	ubfx	r2, r5, #16, #8
	add	r2, r2, r6
	eor	lr, r5, r3
	ldrsb	r2, [r2, #2052]
	str	r5, [sp, #40]
	ands	r2, r2, r5
	orr	r2, r2, #1
	str	r2, [sp, #28]
	adds	r2, r6, r4
	eor	lr, lr, r1
	ldrb	r2, [r2, #2308]	@ zero_extendqisi2
	ldr	r1, .L50+4
	str	lr, [sp]
	subs	r2, r2, #1
	uxtb	r7, r2
	str	r7, [sp, #32]
	ldr	r2, [r0]
	ldr	r7, [r1, #232]
	lsr	r1, lr, #30
	add	r1, r6, r1, lsl #2
	and	r0, r2, r4, lsl #5
	str	r1, [sp, #24]
	lsls	r4, r4, #2
	addw	r1, r6, #2052
	eor	r2, r4, #51
	sub	r4, r1, r1, lsl #2
	and	r1, fp, #15
	adds	r1, r6, r1
	str	r1, [sp, #12]
	uxtb	r1, r2
	str	r1, [sp, #36]
	sxtb	r1, r2
	str	r1, [sp, #8]
	addw	r1, r6, #2052
	add	r5, r6, fp, lsr #24
	addw	ip, r6, #2665
	str	r1, [sp, #44]
	ldr	fp, [sp, #28]
	str	r5, [sp, #16]
	movs	r1, #33
	uxtb	r0, r0
	add	ip, ip, r7
	adds	r4, r4, #6
	addw	r8, r6, #2152
	addw	r5, r6, #2079
	mov	r9, r1
.L12:
	cmp	r7, #0
	ble	.L19
	ldr	r1, [sp]
	mvns	r2, r0
	uxtb	r2, r2
	cmp	r1, r2
	beq	.L19
	ldr	r2, [sp, #4]
	ubfx	lr, r3, #16, #4
	add	lr, r2, lr, lsl #2
	sub	r1, ip, r7
.L13:
	ldr	r2, [lr]
	adds	r2, r2, #1
	eor	r2, r2, #11
	strb	r2, [r1, #1]!
	cmp	ip, r1
	bne	.L13
.L19:
	ldr	r2, [sp, #8]
	ldr	r1, [sp, #88]
	cmp	r2, r1
	bge	.L46
	ldr	r2, [sp, #12]
	ldrb	r2, [r2, #2052]	@ zero_extendqisi2
	and	r2, r2, #63
	add	r2, r2, r6
	ldrsb	r2, [r2, #2052]
	uxtb	r2, r2
	add	r2, r6, r2, lsl #2
	ldr	r1, [r2, #1028]
	ldr	r2, [sp, #16]
	ldrsb	r2, [r2, #2564]
	cmp	r1, r2
	blt	.L16
	ldr	r2, [sp, #24]
	ldrb	r0, [r2, #4]	@ zero_extendqisi2
	ldr	r2, [sp, #20]
	add	r0, r6, r0, lsl #2
	ldrh	r1, [r2, #12]
	ldr	r2, [r0, #4]
	and	r1, r1, #48
	eors	r1, r1, r2
	str	r1, [r0, #4]
	add	lr, r9, r9, lsl #1
.L17:
	ldr	r1, .L50+8
	lsr	r2, fp, #16
	umull	r0, r1, r1, r2
	subs	r0, r2, r1
	add	r1, r1, r0, lsr #1
	lsrs	r1, r1, #6
	movs	r0, #115
	mls	r2, r0, r1, r2
	add	lr, lr, r6
	add	r2, r6, r2, lsl #2
	ldrsb	r10, [lr, #2052]
	ldr	r2, [r2, #1028]
	uxtb	r0, r9
	and	r10, r10, r2
.L16:
	subs	r9, r9, #1
	sub	r8, r8, #3
	sub	ip, ip, #3
	bne	.L12
	ldr	lr, [sp]
	ldr	r1, .L50+4
	ldr	r4, [sp, #8]
	ldr	r7, [r1, #244]
	ldr	r2, [sp, #32]
	str	fp, [sp, #28]
	and	r3, lr, #63
	add	r3, r6, r3, lsl #2
	ands	r2, r2, r4
	cmp	r7, #0
	ldr	fp, [sp, #88]
	str	r2, [r3, #1028]
	ble	.L20
	ldr	r3, [sp, #36]
	ldr	r9, [r1, #16]
	and	r5, r3, #63
	mov	r3, lr
	ldr	lr, [sp, #20]
	add	r5, r6, r5, lsl #2
	uxtab	ip, r6, r4
.L21:
	cmp	r9, #0
	ble	.L44
	ldr	r2, .L50+12
	ldr	r4, [lr, #20]
	add	r1, r9, r2
	cmp	r4, #0
	beq	.L44
	ldrh	r4, [lr, #12]
	str	r7, [sp]
	b	.L23
.L48:
	ldrb	r8, [ip, #2308]	@ zero_extendqisi2
	ldrb	r0, [r2, #1]	@ zero_extendqisi2
	ldr	r7, [sp]
	rsb	r8, r8, #0
	str	r8, [lr]
	smulbb	r0, r0, r7
	adds	r2, r2, #1
	ldr	r7, [r5, #4]
	uxtb	r0, r0
	cmp	r2, r1
	mov	r8, r0
	add	r3, r3, r7
	beq	.L47
.L23:
	eor	r8, r4, r3
	cmp	r8, fp
	str	r0, [r6, #2820]
	mov	r3, r0
	bge	.L48
	ldr	r7, [r5, #4]
	adds	r2, r2, #1
	cmp	r2, r1
	mov	r8, r0
	add	r3, r3, r7
	bne	.L23
.L47:
	ldr	r7, [sp]
	subs	r7, r7, #1
	bne	.L21
.L37:
	mov	lr, r3
	str	r7, [sp, #28]
.L25:
	ldr	r4, [sp, #20]
	ldr	r1, .L50+16
	ldr	r2, [r4, #16]
	umull	r1, r3, r1, r2
	lsrs	r3, r3, #5
	add	r3, r3, r3, lsl #4
	sub	r3, r2, r3, lsl #1
	add	r3, r6, r3, lsl #2
	ldrb	r3, [r3, #1028]	@ zero_extendqisi2
	add	r3, r6, r3, lsl #2
	ldr	r3, [r3, #2824]
	lsrs	r3, r3, #31
	add	r3, r6, r3, lsl #2
	ldr	r1, [r3, #4]
	ldr	r3, [r4, #4]
	cmp	r1, r3
	beq	.L49
	ldr	r3, [sp, #4]
	ldr	r2, .L50+20
	ldr	r7, [sp, #8]
	subs	r1, r3, #4
	add	r4, r2, #492
.L35:
	ldr	r3, [r1, #4]!
	ldr	r5, [r2, #4]
	and	r0, r10, r3
	cmp	r5, r0
	add	r2, r2, #12
	bge	.L34
	subs	r3, r7, r3
	eor	r3, r3, #1
	str	r3, [r6, #3848]
.L34:
	cmp	r2, r4
	bne	.L35
.L33:
	ldr	r0, [sp, #28]
	ldr	r3, [sp, #32]
	add	r0, r0, lr
	add	r0, r0, r3
	ldr	r3, [sp, #8]
	add	r0, r0, r8
	add	r0, r0, r3
	add	sp, sp, #52
	pop	{r4, r5, r6, r7, r8, r9, r10, fp, pc}
.L46:
	ldr	r2, [sp, #4]
	ldr	r1, .L50+24
	str	r7, [sp, #28]
	mov	r3, fp
	add	lr, r9, r9, lsl #1
	sub	r10, r2, #4
	mov	r0, r8
.L15:
	ldrb	r2, [r4, r1, lsl #2]	@ zero_extendqisi2
	ldrb	fp, [r0, #1]!	@ zero_extendqisi2
	ldr	r7, [r10, #4]!
	orr	r2, r2, fp
	sbfx	r2, r2, #1, #7
	strb	r2, [r1, #1]!
	cmp	r5, r1
	eor	r3, r3, r7, lsr #16
	bne	.L15
	ldr	r7, [sp, #28]
	mov	fp, r3
	b	.L17
.L44:
	subs	r7, r7, #1
	mov	r8, r0
	bne	.L21
	b	.L37
.L51:
	.align	2
.L50:
	.word	.LANCHOR0
	.word	.LANCHOR1
	.word	485518043
	.word	.LANCHOR0+2308
	.word	-252645135
	.word	.LANCHOR0+4
	.word	.LANCHOR0+2051
.L49:
	ldr	r3, [sp, #36]
	and	r3, r3, #15
	add	r3, r3, r6
	ldrsb	r3, [r3, #2052]
	lsrs	r3, r3, #24
	add	r3, r6, r3, lsl #2
	ldr	r3, [r3, #4]
	cmp	r3, r0
	bhi	.L33
	ldr	r3, .L52
	ldr	r1, [r3, #220]
	cmp	r1, #0
	ble	.L30
	ldr	r3, .L52+4
	ldr	r0, [sp, #44]
	ldr	r9, [sp, #8]
	ldr	r7, [sp, #20]
	ldr	ip, [sp, #4]
	adds	r4, r3, r1
	ldr	r3, [r6, #3848]
	orr	fp, r2, #6
	ror	r3, r3, #16
	movs	r5, #1
.L31:
	uxtb	r2, r9
	strh	r5, [r7, #14]	@ movhi
	ldrsb	r10, [r0], #1
	ldr	r2, [ip, r2, lsl #2]
	orr	r2, r2, r10
	add	r2, r9, r2, lsl #2
	cmp	r0, r4
	sxtb	r9, r2
	bne	.L31
	rsb	r2, r1, #1
	ldr	r1, [sp, #28]
	str	r9, [sp, #8]
	mla	r2, r2, r3, r1
	subs	r3, r2, r3
	str	r3, [sp, #28]
	movs	r3, #1
.L32:
	add	r3, r3, r6
	ldrb	r2, [r6, #2065]	@ zero_extendqisi2
	ldrb	r3, [r3, #2564]	@ zero_extendqisi2
	cmp	r2, r3
	bcs	.L33
	ldr	r3, [sp, #20]
	ldr	r2, [sp, #40]
	ldrb	r3, [r3, #8]	@ zero_extendqisi2
	ldr	r4, [sp, #4]
	add	r3, r3, r6
	and	r0, r2, #15
	ldrsb	r2, [r3, #2052]
	ldrb	r3, [r6, #3848]	@ zero_extendqisi2
	ldr	r3, [r4, r3, lsl #2]
	and	r3, r3, #15
	asr	r1, fp, #16
	ldr	r3, [r4, r3, lsl #2]
	eors	r2, r2, r3
	ldr	r3, [r4, r0, lsl #2]
	eor	r3, r3, r2, ror #16
	str	r3, [r4, r0, lsl #2]
	ldrb	lr, [r6, #2052]	@ zero_extendqisi2
	and	lr, lr, #10
	mul	lr, r1, lr
	mov	r8, #255
	b	.L33
.L20:
	mov	r8, r0
	b	.L25
.L30:
	ldr	r3, [sp, #20]
	ldrsh	r2, [r3, #14]
	ldr	r3, .L52+8
	umull	r1, r3, r3, r2
	lsrs	r3, r3, #3
	rsb	r1, r3, r3, lsl #5
	add	r3, r3, r1, lsl #2
	subs	r3, r2, r3
	b	.L32
.L53:
	.align	2
.L52:
	.word	.LANCHOR1
	.word	.LANCHOR0+2052
	.word	274877907
	.size	function1, .-function1
	.align	1
	.p2align 2,,3
	.global	function2
	.syntax unified
	.thumb
	.thumb_func
	.type	function2, %function
function2:
	push	{r4, r5, r6, r7}
	ldr	r5, .L60
	ldr	r1, [sp, #24]
	ldr	r3, [r5, #3848]
	ldr	r4, [sp, #16]
	ldrsh	r0, [r0, #14]
	ldrsb	r6, [sp, #20]
	orrs	r1, r1, r3
	uxtb	r3, r3
	ldr	r7, [r2, r3, lsl #2]
	ldr	r3, [r5]
	ubfx	r2, r4, #21, #8
	add	r2, r5, r2, lsl #2
	and	r3, r3, r7, ror #28
	ldr	r2, [r2, #4]
	ands	r0, r0, r2
	eors	r0, r0, r1
	subs	r0, r0, r3
	cbz	r6, .L55
	and	r3, r0, #31
	lsls	r4, r4, r3
	orrs	r0, r0, r6
	ands	r0, r0, r4
.L55:
	pop	{r4, r5, r6, r7}
	bx	lr
.L61:
	.align	2
.L60:
	.word	.LANCHOR0
	.size	function2, .-function2
	.align	1
	.p2align 2,,3
	.global	work
	.syntax unified
	.thumb
	.thumb_func
	.type	work, %function
work:
	push	{r4, r5, lr}
	ldr	r4, .L69
	ldr	r3, [r4, #3868]
	and	r3, r3, #63
	add	r3, r4, r3, lsl #2
	sub	sp, sp, #20
	ldr	r1, [r3, #1028]
	addw	r0, r4, #3852
	lsls	r1, r1, #16
	bl	function0
	vldr.32	s15, .L69+4
	ldrb	ip, [r4, #2823]	@ zero_extendqisi2
	ldr	r2, [r4, #3856]
	ldr	r1, [r4]
	vabs.f32	s14, s0
	vcmpe.f32	s14, s15
	vmrs	APSR_nzcv, FPSCR
	it	mi
	vcvtmi.s32.f32	s0, s0
	add	ip, r4, ip, lsl #2
	it	mi
	vmovmi	r3, s0	@ int
	mul	r1, r2, r1
	it	mi
	sxthmi	r0, r3
	ldr	r2, [ip, #4]
	ldr	r3, [r4, #3868]
	str	r1, [sp]
	ldr	r1, .L69+8
	it	pl
	movpl	r0, #0
	strh	r0, [r4, #3866]	@ movhi
	adds	r3, r3, #217
	eor	r2, r2, #96
	addw	r0, r1, #3848
	bl	function1
	ldr	r1, [r4, #3868]
	ldr	r2, [r4]
	ldr	r3, .L69+12
	ldrsb	r5, [r4, #3856]
	str	r1, [sp, #8]
	orrs	r2, r2, r1
	strd	r2, r5, [sp]
	sub	r1, r3, #256
	str	r0, [r4, #3860]
	sub	r2, r3, #1280
	add	r0, r3, #1544
	bl	function2
	str	r0, [r4, #3872]
	add	sp, sp, #20
	pop	{r4, r5, pc}
.L70:
	.align	2
.L69:
	.word	.LANCHOR0
	.word	1315859240
	.word	.LANCHOR0+4
	.word	.LANCHOR0+2308
	.size	work, .-work
	.align	1
	.p2align 2,,3
	.global	reset
	.syntax unified
	.thumb
	.thumb_func
	.type	reset, %function
reset:
	push	{r4, r5, r6, r7, r8, lr}
	ldr	r4, .L87
	ldr	r3, .L87+4
	ldr	r1, .L87+8
	ldr	r2, .L87+12
	str	r3, [r4, #3852]	@ unaligned
	movs	r5, #0
	ldr	r3, .L87+16
	str	r5, [r4, #2820]
	movs	r5, #9
	ldr	r0, .L87+20
	str	r1, [r4, #3848]
	str	r2, [r4]
	ldr	r1, .L87+24
	ldr	r2, .L87+28
	str	r5, [r4, #3868]	@ unaligned
	add	lr, r4, #1024
	str	r3, [r4, #3872]	@ unaligned
	ldr	r6, .L87+32
	ldr	r3, .L87+36
	ldr	r5, .L87+40
	str	r0, [r4, #3856]	@ unaligned
	str	r2, [r4, #3864]
	str	r1, [r4, #3860]
	mov	r2, lr
	add	r0, r4, #2048
.L72:
	mla	r3, r6, r3, r5
	lsrs	r1, r3, #5
	str	r1, [r2, #4]!
	cmp	r0, r2
	bne	.L72
	ldr	r0, .L87
	ldr	r7, .L87+32
	ldr	r6, .L87+40
	ldr	ip, .L87+60
	ldr	r5, .L87+44
.L73:
	mla	r3, r7, r3, r6
	umull	r2, r1, r3, ip
	mla	r1, r5, r3, r1
	lsrs	r2, r2, #7
	orr	r2, r2, r1, lsl #25
	str	r2, [r0, #4]!
	cmp	lr, r0
	bne	.L73
	ldr	lr, .L87+64
	ldr	r5, .L87+32
	ldr	r0, .L87+40
	mov	r2, lr
	add	r6, lr, #256
.L74:
	mla	r3, r5, r3, r0
	lsrs	r1, r3, #26
	strb	r1, [r2, #1]!
	cmp	r6, r2
	bne	.L74
	ldr	r2, .L87+48
	ldr	r5, .L87+32
	ldr	r0, .L87+40
	add	r6, r2, #256
.L75:
	mla	r3, r5, r3, r0
	lsrs	r1, r3, #26
	strb	r1, [r2, #1]!
	cmp	r2, r6
	bne	.L75
	ldr	r0, .L87+52
	ldr	r7, .L87+32
	ldr	r6, .L87+40
	ldr	ip, .L87+60
	ldr	r5, .L87+44
	add	r8, r0, #1024
.L76:
	mla	r3, r7, r3, r6
	umull	r2, r1, r3, ip
	mla	r1, r5, r3, r1
	lsrs	r2, r2, #7
	orr	r2, r2, r1, lsl #25
	str	r2, [r0, #4]!
	cmp	r8, r0
	bne	.L76
	ldr	r2, .L87+56
	ldr	r5, .L87+32
	ldr	r0, .L87+40
.L78:
	mla	r3, r5, r3, r0
	lsrs	r1, r3, #28
	ite	eq
	ubfxeq	r1, r3, #9, #8
	movne	r1, #0
	strb	r1, [r2, #1]!
	cmp	r2, lr
	bne	.L78
	str	r3, [r4, #3876]
	pop	{r4, r5, r6, r7, r8, pc}
.L88:
	.align	2
.L87:
	.word	.LANCHOR0
	.word	1781692702
	.word	4567092
	.word	-685614277
	.word	1375756074
	.word	46842102
	.word	1820915020
	.word	-2072219523
	.word	1664525
	.word	1464107852
	.word	1013904223
	.word	-1640531527
	.word	.LANCHOR0+2051
	.word	.LANCHOR0+2820
	.word	.LANCHOR0+2307
	.word	2135587861
	.word	.LANCHOR0+2563
	.size	reset, .-reset
	.global	table5
	.global	table4
	.global	table3
	.global	table2
	.global	table1
	.global	table0
	.global	global2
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
	.type	global1, %object
	.size	global1, 4
global1:
	.space	4
	.type	table1, %object
	.size	table1, 1024
table1:
	.space	1024
	.type	table0, %object
	.size	table0, 1024
table0:
	.space	1024
	.type	table3, %object
	.size	table3, 256
table3:
	.space	256
	.type	table5, %object
	.size	table5, 256
table5:
	.space	256
	.type	table2, %object
	.size	table2, 256
table2:
	.space	256
	.type	global2, %object
	.size	global2, 4
global2:
	.space	4
	.type	table4, %object
	.size	table4, 1024
table4:
	.space	1024
	.type	global0, %object
	.size	global0, 4
global0:
	.space	4
	.type	the_state, %object
	.size	the_state, 24
the_state:
	.space	24
	.type	noise, %object
	.size	noise, 4
noise:
	.space	4
