-- wrk's side of the JSON POST: a new body for each request, and a check of each reply.
-- wrk has no JSON parser, so a pattern stands in for one, which is in its favour.
local headers = { ["Content-Type"] = "application/json" }
local threads = {}
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function request()
  local letters = {}
  for at = 1, 16 do letters[at] = math.random(97, 122) end
  local body = string.format('{"user":%d,"note":"%s"}', math.random(1, 100000), string.char(unpack(letters)))
  return wrk.format("POST", "/orders", headers, body)
end

function response(status, _, body)
  if status ~= 200 or body:match('"status":"(%w+)"') ~= "created" then wrong = wrong + 1 end
end

function done()
  for _, thread in ipairs(threads) do
    if thread:get("wrong") > 0 then print("wrong replies") end
  end
end
