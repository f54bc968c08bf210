-- wrk script: cycles through KEY_COUNT keys of one ROUTE, and reports in one line.
local requests, next_index = {}, 0

function init(arguments)
  local route, key_count = arguments[1], tonumber(arguments[2])
  for key = 1, key_count do
    local path = "/" .. route .. "/" .. key
    requests[key] = route == "sessions" and wrk.format("POST", path, nil, '{"add":1}')
      or wrk.format("GET", path)
  end
end

function request()
  next_index = next_index % #requests + 1
  return requests[next_index]
end

function done(summary, latency)
  local errors = summary.errors
  local error_count = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print("result", summary.requests, summary.duration, latency:percentile(99.9), error_count)
end
