-- wrk script: POSTs a file's lines round-robin, then prints the rate, the p99 in ms and the failure count.
local requests, index = {}, 0

function init(arguments)
  for body in io.lines(arguments[1]) do
    table.insert(requests, wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body))
  end
end

function request()
  index = index % #requests + 1
  return requests[index]
end

function done(summary, latency)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000, failures)
end
