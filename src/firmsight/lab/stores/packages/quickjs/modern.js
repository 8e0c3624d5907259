// Syntax that came after ES5.
class Base { static count = 0; #secret = 1n; constructor(...rest) { this.rest = rest; Base.count++; } get secret() { return this.#twice(); } #twice() { return this.#secret * 2n; } }
class Child extends Base { ["a" + 1] = new.target; constructor({ x = 1, ...others }, [y, , ...z] = [1, 2, 3]) { super(x, ...z); } toString() { return `${super.secret}`; } }
function* numbers(n) { try { for (let i = 0; i < n; i++) yield () => i; yield* [1, 2]; } finally { n ??= 0; } }
async function* slowly() { for (const f of numbers(3)) yield await f?.(); }
(async () => { try { for await (const x of slowly()) await Promise.all([x, Promise.any([Promise.reject(x), 1])]); } catch { } })();
Promise.allSettled([Promise.race([1])]).finally(() => {});
String(new Child({ q: 2 })), [...new Map([[1, 2]]), ...new Set("abc")], String.raw`a${1}\n`;
let [first] = numbers(2), big = 7n ** 300n;
(big * big / (big - 1n) % 1000003n << 70n ^ -big).toString(7), Number(big), big > 1.5;
const proxy = new Proxy(function () {}, Object.fromEntries(Object.getOwnPropertyNames(Reflect).map(k => [k, Reflect[k]])));
proxy.a = 1, proxy(), new proxy(), "a" in proxy, Object.entries(proxy), delete proxy.a, Object.freeze(proxy);
[..."Ab \u{1F600} \u00df".matchAll(/(?<word>\p{L}+)(?<!x)|\p{Script=Greek}|[\u{1F600}-\u{1F64F}]/giu)];
for (const form of ["NFC", "NFKD"]) "e\u0301\u1e9b\u0323\uac01\u03a3".normalize(form).toUpperCase().toLowerCase();
