// Exercises an ES5 engine: syntax first, then every built-in method on assorted arguments.
function Shape(w) { this.w = w; }
Shape.prototype = { get area() { return this.w * this.w; }, set area(a) { this.w = Math.sqrt(a); } };
function counter(n) { return function step() { return arguments.length ? (arguments[0] = n--, step()) : ++n; }; }
var shape = new Shape(3), next = counter(0x10), total = 0, i, key;
shape.area += 7;
outer: for (i = 0; i < 300; i++) {
  switch (i % 5) {
    case 0: continue outer;
    case 1: total += next(1) << 2 >>> 1 | i & ~3 ^ i >> 1; break;
    case 2: total -= typeof i === "number" && !(i in [1, , 2]) || void 0 ? i / 3 : -i;
    default: try { if (i % 2) throw new RangeError("odd \u00e9\x41\n" + i); null.x; }
      catch (e) { total *= e instanceof TypeError ? 1 : 0.99; key = e.stack; } finally { shape["k" + i] = [i, {}]; }
  }
  do { total++; } while (false);
  while (total >= 1e3) { total %= 7; if (total != "1") break; }
}
for (key in shape) if (key > "k2" && key !== "w") delete shape[key];
with (shape) { w += eval("var local = total + 1; (function () { 'use strict'; return local; })()"); }
new Function("a", "b", "return a <= b")(1, 2);
Shape.bind(shape, 1).apply(null, [2]);
JSON.parse(JSON.stringify(shape, null, 2), function (k, v) { return v; });
JSON.parse('[1.5e-3, "\\u00e9\\n", true, null, {"a": -0}]');
[/^(a|b+?)*\1[^\d\s-]{2,3}$/im, /(?=\w)\b(?!x)(?:.|\n)\B[a-z\u00e9]?/g, /(\d+)\.(\W)*/gi].forEach(function (re) {
  "aabb xyz\n12.5 \u00c9".replace(re, "$1$&$`$'").split(re).join().replace(re, String).match(re);
});
[0.1, 1e21, 5e-324, 123.456, -255].forEach(function (x) { x.toString(3) + x.toFixed(4) + x.toExponential() + x.toPrecision(9); });
new Date(Date.parse("2001-02-03T04:05:06.789+01:00")).toISOString();

function same(x) { return x; }
var argumentLists = function () {
  return [[], [1], [2, 3], [-1, 1, 7], ["b"], ["b", "c"], [/b/g, "x"], [same], [same, 1], [[3, 1]],
    [{ a: 1 }, "a", { get: same, configurable: true }], [{ a: 1 }, { b: { value: 2 } }], [same, null, [1]]];
};
function sweep(make) {
  [make(), Object.getPrototypeOf(Object(make()))].forEach(function (owner) {
    Object.getOwnPropertyNames(Object(owner || {})).forEach(function (name) {
      if (name === "random" || name === "now" || name === "constructor") return;
      argumentLists().forEach(function (list) { try { var self = make(); self[name].apply(self, list); } catch (e) {} });
    });
  });
}
["[3, 'a', [2], , 1]", "'ab\\u00e9 cab '", "12.5", "new Date(1e12)", "/(a)|b/g", "({ a: 1 })", "new Error('e')", "same", "true",
 "Object", "Array", "String", "Number", "Math", "JSON", "Reflect", "Symbol", "Promise", "Duktape.Thread", "CBOR",
 "new Uint8Array([3, 1, 2, 9])", "new Float64Array(4)", "new DataView(new ArrayBuffer(16))", "new ArrayBuffer(8)", "Int16Array",
 "new Buffer('abcdefghijkl')", "new TextEncoder()", "new TextDecoder()", "new Map([[1, 2]])", "new Set([1])", "new WeakMap()",
 "Promise.resolve(1)", "BigInt('123456789012345678901234567890')", "BigInt",
 "({ a: parseInt, b: parseFloat, c: encodeURIComponent, d: decodeURI })"].forEach(function (source) {
  var make = function () { return eval(source); };
  try { make(); } catch (unsupported) { return; }
  sweep(make);
});
