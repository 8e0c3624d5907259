// Features that only Duktape has.
var T = Duktape.Thread, t = new T(function (x) { T.yield(x); });
T.resume(t, 1);
T.resume(t);
var o = { a: [1.5, "x", null] };
Duktape.fin(o, print);
CBOR.decode(CBOR.encode(o));
["hex", "base64", "jx"].forEach(function (f) { Duktape.dec(f, Duktape.enc(f, "some longer text")); });
Object.keys(new Proxy(o, { ownKeys: Object.keys }));
Duktape.info(o);
o = null;
Duktape.gc();
