-- Exercises the language and its standard libraries.
local Vector <const> = {}
Vector.__index = Vector
for _, event in ipairs { "add", "unm", "concat", "len", "lt", "le", "eq", "call", "band", "close", "gc" } do
  Vector["__" .. event] = function(a) return 1 end
end
function Vector.new(...) return setmetatable({ n = select("#", ...), ... }, Vector) end
function Vector:sum() local s = 0 for i = 1, self.n do s = s + self[i] end return s end
local function fold(n, total) if n <= 0 then return total end return fold(n - 1, total ~ n << 2 | n >> 1 & ~n) end
for _, mode in ipairs { "generational", "incremental" } do
  collectgarbage(mode)
  local weak, values = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "v" })
  for i = 1, 2000 do
    local v <close> = Vector.new(i, 2.5, 0x10)
    weak[v], values[i] = { v + v, -v, v .. "x", #v, v < v, v <= 1, v(), v & 1 }, v
    if i % 3 == 0 and not (i > 99 or i == 6) then goto continue end
    local closure = function() return v:sum() // 2 % 7 ^ 2 / i * fold(3, i) - 1.5 end
    values["k" .. i] = closure
    closure()
    ::continue::
  end
  collectgarbage()
end
local x = 0.0
repeat x = x + 0.5 until x >= 2
while x ~= 0 do for y = 1.0, 0, -0.5 do x = x * y end if x < 1 then break end end
local co = coroutine.wrap(function(a) pcall(function() error { coroutine.yield(a) } end) return debug.traceback() end)
co(1) co(2) coroutine.close(coroutine.create(print))
local text, words = [==[The (quick) fox, 12.5 ]==] .. "\u{e9}\x41\65\z  \n", {}
for word, at in text:gmatch "(%w+)()" do table.insert(words, 1, word:upper():rep(2, "-"):reverse() .. at) end
for _ = 1, 5 do table.move(words, 1, #words, #words + 1) end
table.sort(words) table.sort(words, function(a, b) return #a > #b end) table.remove(words, 2)
print(table.concat(words, ","):lower():sub(2, -2):byte(1, 3), table.unpack(table.pack(1, 2)))
print(text:gsub("%b()", "%0%%"):gsub("%f[%a][^%s,]-o", string.len):gsub("(.)%1", {}), text:find("fox", 1, true), text:match "^.*(%d?)$")
print(("%5d %-8s %q %a %.3f %x %c"):format(1, "a", text, 0.5, 1e3, 255, 65), tonumber("z", 36), "0x1p4" + "2")
print(string.unpack("<i3!4dzs2f", string.pack("<i3!4dzs2f", -5, 1.5, "a", "bc", 2)))
print(utf8.len(text), utf8.char(8364), utf8.codepoint(text, 1, -1), utf8.offset(text, -3))
for _ in utf8.codes(text) do end
math.randomseed(1)
for name, f in pairs(math) do if name ~= "randomseed" then pcall(f, 2, 3) pcall(f, -1.5) end end
load(string.dump(Vector.sum), "dump", "b")(Vector.new(1))
print(load "x = = 1", pcall(require, "absent"), xpcall(function() return x.y.z end, debug.traceback))
debug.sethook(function() debug.getinfo(2, "nSlutfLr") debug.getlocal(2, 1) end, "crl", 5) fold(4, 0) debug.sethook()
print(os.date("!%Y-%m-%d", 1e9), os.time(os.date("*t", 1e9)), debug.getupvalue(fold, 1))
local file = assert(io.open("scratch.txt", "w+"))
file:write(1.5, " rest\n", text):seek "set"
print(file:read("n", "l", 2, "a")) file:close()
for line in io.lines "scratch.txt" do print(line) end
