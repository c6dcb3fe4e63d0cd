import "array"
import "date"
import "experimental/record"
import "internal/promql"
import "math"
import "regexp"
import "types"

// The time `ns` nanoseconds after `t`.
after = (t, ns) => time(v: int(v: t) + ns)

// A time or a duration in seconds, to the millisecond.
seconds = (t) => float(v: int(v: t) / 1000000) / 1000.0

// The seconds from time `a` to time `b`.
secondsBetween = (a, b) => float(v: int(v: b) - int(v: a)) / 1000000000.0

// The duration of `n` seconds, to the millisecond.
lasting = (n) => duration(v: int(v: n * 1000.0) * 1000000)

// A grid whose only step is `t`.
instantAt = (t) => ({start: t, end: t, step: 0s})

// The same steps, earlier by `offset`.
earlier = (grid, offset) => ({
    start: after(t: grid.start, ns: -int(v: offset)),
    end: after(t: grid.end, ns: -int(v: offset)),
    step: grid.step,
})

// The steps of a subquery, which are multiples of `step`. The first lies just outside every range.
subquery = (grid, span, step) => {
    edge = int(v: grid.start) - int(v: span)
    length = int(v: step)

    return {start: time(v: edge - (edge % length + length) % length), end: grid.end, step: step}
}

// One row for each step. After `keep`, the type checker lets later steps ask for labels, which are missing.
steps = (grid) => {
    every = if int(v: grid.step) == 0 then 1s else grid.step

    return array.from(rows: [{_time: grid.start, _value: 0.0}])
        |> range(start: grid.start, stop: after(t: grid.end, ns: 1))
        |> window(every: every, offset: duration(v: int(v: grid.start) % int(v: every)), createEmpty: true)
        |> count()
        |> map(fn: (r) => ({_time: r._start, _value: 0.0}))
        |> sort(columns: ["_time"])
        |> keep(columns: ["_time", "_value"])
}

// The rows within `span` before any step. PromQL's (t - span, t] is Flux's half-open range, 1 ns later.
covering = (tables=<-, grid, span) =>
    tables |> range(start: after(t: grid.start, ns: 1 - int(v: span)), stop: after(t: grid.end, ns: 1))

// Numbers, as floats. A null marks a series as stale and is no sample.
samples = (tables=<-) =>
    tables
        |> filter(fn: (r) => exists r._value and types.isNumeric(v: r._value))
        |> toFloat()

// Puts the metric name in `_field`, given a measurement for each metric family. A field that is a number is a
// histogram's bound, or with `summary`, a quantile.
namedByMeasurement = (tables=<-, summary) =>
    tables
        |> map(fn: (r) => {
            isBound = r._field =~ /^[-+]?([0-9.]+(e[-+]?[0-9]+)?|Inf)$/
            isPlain = r._field == "counter" or r._field == "gauge" or r._field == "value" or isBound and summary

            return {r with
                _field:
                    if isPlain then r._measurement else r._measurement + "_" + (if isBound then "bucket" else r._field),
                le: if isBound and not summary then r._field else if exists r.le then r.le else "",
                quantile: if isBound and summary then r._field else if exists r.quantile then r.quantile else "",
            }
        })
        |> drop(columns: ["__name__"])
        |> group(columns: ["_time", "_value"], mode: "except")
        |> sort(columns: ["_time"])

// Adds `_gap`, the time since the row before.
withGaps = (tables=<-) =>
    tables
        |> map(fn: (r) => ({r with _gap: int(v: r._time)}))
        |> difference(columns: ["_gap"], keepFirst: true)

// Fails with `problem` if a sorted table has two rows at one time.
unambiguous = (tables=<-, problem) =>
    tables
        |> withGaps()
        |> filter(fn: (r) => if exists r._gap and r._gap == 0 then die(msg: problem + ": " + display(v: r)) else true)
        |> drop(columns: ["_gap"])

// One table for each series, keyed by its labels and in time order, after dropping the columns in `without`.
bySeries = (tables=<-, without=[]) =>
    tables
        |> drop(columns: without)
        |> group(columns: ["_time", "_value"], mode: "except")
        |> sort(columns: ["_time"])
        |> unambiguous(problem: "vector cannot contain metrics with the same labelset")

// As `bySeries`, after a step that merged some series and so gave them nulls for each other's labels. Flux tells a null
// label from a missing one, so now all series get the same columns.
aligned = (tables=<-, without=[]) =>
    tables
        |> group()
        |> bySeries(without)

// One table for each series and step, with the rows in (_start, _stop]. The step is `_stop`.
windows = (tables=<-, grid, span) => {
    every = if int(v: grid.step) == 0 then span else grid.step

    return tables
        |> covering(grid, span)
        |> window(
            every: every,
            period: span,
            offset: duration(v: (int(v: grid.start) - int(v: span) + 1) % int(v: every)),
        )
        |> filter(fn: (r) => int(v: r._stop) - int(v: r._start) == int(v: span))
        |> map(fn: (r) => ({r with _start: after(t: r._start, ns: -1), _stop: after(t: r._stop, ns: -1)}))
}

// As `windows`, with samples only.
ranges = (tables=<-, grid, span) =>
    tables
        |> samples()
        |> windows(grid, span)

// Turns windows of one row into series. Summing that row leaves just the key and `_value`.
onSteps = (tables=<-, without=["_measurement", "_field"]) =>
    tables
        |> sum()
        |> duplicate(column: "_stop", as: "_time")
        |> drop(columns: ["_start", "_stop"])
        |> bySeries(without)

// Each series' newest sample at each step, unless it is stale or older than `span`.
latest = (tables=<-, grid, span) =>
    tables
        |> windows(grid, span)
        |> tail(n: 1)
        |> samples()
        |> onSteps(without: ["_measurement"])

// Replaces each value with its time.
timestamps = (tables=<-) => tables |> map(fn: (r) => ({r with _value: seconds(t: r._time)}))

// The time of each series' newest sample at each step.
timeOfLatest = (tables=<-, grid, span) =>
    tables
        |> windows(grid, span)
        |> tail(n: 1)
        |> samples()
        |> timestamps()
        |> onSteps()

// Repeats each row at every step.
onEveryStep = (tables=<-, grid) =>
    promql.join(
        left: tables
            |> map(fn: (r) => ({r with _time: grid.start}))
            |> group(),
        right: steps(grid) |> map(fn: (r) => ({_time: grid.start, _step: r._time})),
        fn: (left, right) => ({left with _time: right._step}),
    )
        |> bySeries()

// Each table's sum and mean. `_lost` keeps what rounding took, and `_scaled` cannot overflow.
summed = (tables=<-) =>
    tables
        |> reduce(
            identity: {_n: 0.0, _sum: 0.0, _lost: 0.0, _scaled: 0.0},
            fn: (r, accumulator) => {
                total = accumulator._sum + r._value
                added = total - accumulator._sum

                return {
                    _n: accumulator._n + 1.0,
                    _sum: total,
                    _lost: accumulator._lost + (accumulator._sum - (total - added) + (r._value - added)),
                    _scaled: accumulator._scaled + r._value / 4294967296.0,
                }
            },
        )
        |> map(fn: (r) => {
            overflowed = math.isInf(f: r._sum, sign: 0) or math.isNaN(f: r._sum)

            return {r with
                _value: if overflowed then r._sum else r._sum + r._lost,
                _mean: if overflowed then r._scaled / r._n * 4294967296.0 else (r._sum + r._lost) / r._n,
            }
        })

// Each table's mean.
averaged = (tables=<-) =>
    tables
        |> summed()
        |> map(fn: (r) => ({r with _value: r._mean}))

// Each table's greatest value, or with a `sign` of -1.0 its least, and the last time `_at` which it had it.
// NaN loses to any number.
extreme = (tables=<-, sign) =>
    tables
        |> reduce(
            identity: {_value: math.NaN(), _at: 0.0},
            fn: (r, accumulator) => {
                wins = sign * r._value >= sign * accumulator._value or math.isNaN(f: accumulator._value)

                return {
                    _value: if wins then r._value else accumulator._value,
                    _at: if wins then seconds(t: r._time) else accumulator._at,
                }
            },
        )

// Each table's population variance, by Welford's method.
variance = (tables=<-) =>
    tables
        |> reduce(
            identity: {_n: 0.0, _mean: 0.0, _squares: 0.0},
            fn: (r, accumulator) => {
                n = accumulator._n + 1.0
                centre = accumulator._mean + (r._value - accumulator._mean) / n

                return {
                    _n: n,
                    _mean: centre,
                    _squares: accumulator._squares + (r._value - accumulator._mean) * (r._value - centre),
                }
            },
        )
        |> map(fn: (r) => ({r with _value: r._squares / r._n}))

// Each table's population standard deviation.
deviation = (tables=<-) =>
    tables
        |> variance()
        |> map(fn: (r) => ({r with _value: math.sqrt(x: r._value)}))

// Each table's quantile `_q`, interpolated between neighbours. NaN counts as the lowest value.
interpolated = (tables=<-) =>
    tables
        |> map(fn: (r) => ({r with _isNumber: not math.isNaN(f: r._value), _rank: 1.0}))
        |> sort(columns: ["_isNumber", "_value"])
        |> cumulativeSum(columns: ["_rank"])
        |> sort(columns: ["_rank"], desc: true)
        |> reduce(
            identity: {_last: 0.0, _value: 0.0},
            fn: (r, accumulator) => {
                index = r._rank - 1.0
                top = math.mMax(x: accumulator._last, y: index)
                below = math.floor(x: r._q * top)
                weight = r._q * top - below
                lowPart = if index == below then r._value * (1.0 - weight) else 0.0
                highPart = if index == math.mMin(x: below + 1.0, y: top) then r._value * weight else 0.0

                return {
                    _last: top,
                    _value:
                        if math.isNaN(f: r._q) then
                            r._q
                        else if r._q < 0.0 then
                            math.mInf(sign: -1)
                        else if r._q > 1.0 then
                            math.mInf(sign: 1)
                        else
                            accumulator._value + highPart + lowPart,
                }
            },
        )

// PromQL's sum_over_time.
sumOverTime = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> summed()
        |> onSteps()

// PromQL's avg_over_time.
avgOverTime = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> averaged()
        |> onSteps()

// PromQL's count_over_time.
countOverTime = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> count()
        |> toFloat()
        |> onSteps()

// PromQL's present_over_time.
presentOverTime = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> last()
        |> map(fn: (r) => ({r with _value: 1.0}))
        |> onSteps()

// PromQL's min_over_time.
minOverTime = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> extreme(sign: -1.0)
        |> onSteps()

// PromQL's max_over_time.
maxOverTime = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> extreme(sign: 1.0)
        |> onSteps()

// PromQL's stdvar_over_time.
stdvarOverTime = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> variance()
        |> onSteps()

// PromQL's stddev_over_time.
stddevOverTime = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> deviation()
        |> onSteps()

// PromQL's first_over_time.
firstOverTime = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> first()
        |> onSteps(without: ["_measurement"])

// PromQL's last_over_time.
lastOverTime = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> last()
        |> onSteps(without: ["_measurement"])

// PromQL's ts_of_first_over_time.
timeOfFirst = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> first()
        |> timestamps()
        |> onSteps()

// PromQL's ts_of_last_over_time.
timeOfLast = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> last()
        |> timestamps()
        |> onSteps()

// PromQL's ts_of_min_over_time.
timeOfMin = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> extreme(sign: -1.0)
        |> map(fn: (r) => ({r with _value: r._at}))
        |> onSteps()

// PromQL's ts_of_max_over_time.
timeOfMax = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> extreme(sign: 1.0)
        |> map(fn: (r) => ({r with _value: r._at}))
        |> onSteps()

// PromQL's quantile_over_time. `q` gives the quantile for the step `r._time`.
quantileOverTime = (tables=<-, grid, span, q) =>
    tables
        |> ranges(grid, span)
        |> map(fn: (r) => ({r with _q: q(r: {_time: r._stop})}))
        |> interpolated()
        |> onSteps()

// PromQL's mad_over_time: the median distance from the median. One NaN makes it NaN.
madOverTime = (tables=<-, grid, span) => {
    points = tables
        |> ranges(grid, span)
        |> map(fn: (r) => ({r with _time: r._stop, _q: 0.5}))
    medians = points
        |> interpolated()
        |> duplicate(column: "_stop", as: "_time")
    faults = points
        |> map(fn: (r) => ({r with _value: if math.isNaN(f: r._value) then r._value else 0.0}))
        |> sum()
        |> duplicate(column: "_stop", as: "_time")
    centres = promql.join(
        left: medians,
        right: faults,
        fn: (left, right) => ({left with _value: left._value + right._value}),
    )

    return promql.join(
        left: points,
        right: centres,
        fn: (left, right) => ({left with _value: math.abs(x: left._value - right._value)}),
    )
        |> interpolated()
        |> onSteps()
}

// PromQL's changes.
changes = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> promql.changes()
        |> onSteps()

// PromQL's resets.
resets = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> promql.resets()
        |> onSteps()

// PromQL's irate.
irate = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> promql.instantRate(isRate: true)
        |> filter(fn: (r) => exists r._value)
        |> onSteps()

// PromQL's idelta.
idelta = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> promql.instantRate(isRate: false)
        |> filter(fn: (r) => exists r._value)
        |> onSteps()

// The change in each window, extended towards its edges as in Prometheus 3, and divided by `per`.
// A counter that falls has restarted from zero.
extrapolated = (tables=<-, counter, per) =>
    tables
        |> reduce(
            identity: {_n: 0.0, _first: 0.0, _last: 0.0, _lost: 0.0, _from: time(v: 0), _to: time(v: 0)},
            fn: (r, accumulator) => ({
                _n: accumulator._n + 1.0,
                _first: if accumulator._n == 0.0 then r._value else accumulator._first,
                _last: r._value,
                _lost: accumulator._lost
                    + (if counter and accumulator._n > 0.0 and r._value < accumulator._last then
                        accumulator._last
                    else
                        0.0),
                _from: if accumulator._n == 0.0 then r._time else accumulator._from,
                _to: r._time,
            }),
        )
        |> filter(fn: (r) => r._to > r._from)
        |> map(fn: (r) => {
            change = r._last - r._first + r._lost
            sampled = secondsBetween(a: r._from, b: r._to)
            interval = sampled / (r._n - 1.0)
            gapBefore = secondsBetween(a: r._start, b: r._from)
            gapAfter = secondsBetween(a: r._to, b: r._stop)
            toStart = if gapBefore >= interval * 1.1 then interval / 2.0 else gapBefore
            toEnd = if gapAfter >= interval * 1.1 then interval / 2.0 else gapAfter
            toZero = if counter and change > 0.0 and r._first >= 0.0 then sampled * (r._first / change) else toStart

            return {r with
                _value: change * ((sampled + (if toZero < toStart then toZero else toStart) + toEnd) / sampled / per),
            }
        })

// PromQL's rate.
rate = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> extrapolated(counter: true, per: seconds(t: span))
        |> onSteps()

// PromQL's increase.
counterIncrease = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> extrapolated(counter: true, per: 1.0)
        |> onSteps()

// PromQL's delta.
delta = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> extrapolated(counter: false, per: 1.0)
        |> onSteps()

// Each window's least-squares line, as the slope `_value` through (`_x`, `_y`). `_x` is in seconds from the step.
fitted = (tables=<-) =>
    tables
        |> reduce(
            identity: {_n: 0.0, _x: 0.0, _y: 0.0, _xx: 0.0, _xy: 0.0},
            fn: (r, accumulator) => {
                n = accumulator._n + 1.0
                dx = secondsBetween(a: r._stop, b: r._time) - accumulator._x
                dy = r._value - accumulator._y

                return {
                    _n: n,
                    _x: accumulator._x + dx / n,
                    _y: accumulator._y + dy / n,
                    _xx: accumulator._xx + dx * dx * (accumulator._n / n),
                    _xy: accumulator._xy + dx * dy * (accumulator._n / n),
                }
            },
        )
        |> filter(fn: (r) => r._n > 1.0)
        |> map(fn: (r) => ({r with _value: if math.isInf(f: r._y, sign: 0) then math.NaN() else r._xy / r._xx}))

// PromQL's deriv.
deriv = (tables=<-, grid, span) =>
    tables
        |> ranges(grid, span)
        |> fitted()
        |> onSteps()

// PromQL's predict_linear. `ahead` gives the seconds to look ahead from the step `r._time`.
predictLinear = (tables=<-, grid, span, ahead) =>
    tables
        |> ranges(grid, span)
        |> fitted()
        |> map(fn: (r) => ({r with _value: r._value * ahead(r: {_time: r._stop}) + (r._y - r._value * r._x)}))
        |> onSteps()

// PromQL's double_exponential_smoothing. `smoothing` and `trend` give the factors for the step `r._time`.
smoothed = (tables=<-, grid, span, smoothing, trend) =>
    tables
        |> ranges(grid, span)
        |> reduce(
            identity: {_n: 0, _value: 0.0, _before: 0.0, _slope: 0.0},
            fn: (r, accumulator) => {
                a = smoothing(r: {_time: r._stop})
                b = trend(r: {_time: r._stop})
                slope =
                    if accumulator._n < 2 then
                        r._value - accumulator._value
                    else
                        b * (accumulator._value - accumulator._before) + (1.0 - b) * accumulator._slope

                return {
                    _n: accumulator._n + 1,
                    _value:
                        if accumulator._n == 0 then
                            r._value
                        else
                            a * r._value + (1.0 - a) * (accumulator._value + slope),
                    _before: accumulator._value,
                    _slope: slope,
                }
            },
        )
        |> filter(fn: (r) => r._n > 1)
        |> onSteps()

// One table for each step and group. Groups share `labels`, or if `mode` is "except", all other labels.
// Whole groups are merged first, so that a series has the same columns at every step.
perStep = (tables=<-, labels, mode) =>
    tables
        |> group(
            columns: if mode == "by" then labels else array.concat(arr: labels, v: ["_field", "_time", "_value"]),
            mode: mode,
        )
        |> group(
            columns: array.concat(arr: labels, v: if mode == "by" then ["_time"] else ["_field", "_value"]),
            mode: mode,
        )

// PromQL's sum.
sumSeries = (tables=<-, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> summed()
        |> sum()
        |> bySeries()

// PromQL's avg.
avgSeries = (tables=<-, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> averaged()
        |> sum()
        |> bySeries()

// PromQL's count.
countSeries = (tables=<-, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> count()
        |> toFloat()
        |> bySeries()

// PromQL's group.
groupSeries = (tables=<-, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> count()
        |> map(fn: (r) => ({r with _value: 1.0}))
        |> bySeries()

// PromQL's min.
minSeries = (tables=<-, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> extreme(sign: -1.0)
        |> sum()
        |> bySeries()

// PromQL's max.
maxSeries = (tables=<-, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> extreme(sign: 1.0)
        |> sum()
        |> bySeries()

// PromQL's stdvar.
stdvarSeries = (tables=<-, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> variance()
        |> sum()
        |> bySeries()

// PromQL's stddev.
stddevSeries = (tables=<-, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> deviation()
        |> sum()
        |> bySeries()

// PromQL's quantile. `q` gives the quantile for the step `r._time`.
quantileSeries = (tables=<-, q, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> map(fn: (r) => ({r with _q: q(r: {_time: r._time})}))
        |> interpolated()
        |> sum()
        |> bySeries()

// Orders rows by `sign` times their value, with NaN last.
byValue = (tables=<-, sign) =>
    tables
        |> map(fn: (r) => ({r with _isNaN: math.isNaN(f: r._value), _order: sign * r._value}))
        |> sort(columns: ["_isNaN", "_order"])
        |> drop(columns: ["_isNaN", "_order"])

// The series in the first rows of each table. `k` gives their number for the step `r._time`.
leading = (tables=<-, k) =>
    tables
        |> map(fn: (r) => ({r with _rank: 1.0}))
        |> cumulativeSum(columns: ["_rank"])
        |> filter(fn: (r) => r._rank <= k(r: {_time: r._time}))
        |> aligned(without: ["_rank"])

// PromQL's topk.
topk = (tables=<-, k, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> byValue(sign: -1.0)
        |> leading(k)

// PromQL's bottomk.
bottomk = (tables=<-, k, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> byValue(sign: 1.0)
        |> leading(k)

// PromQL's limitk.
limitk = (tables=<-, k, labels=[], mode="by") =>
    tables
        |> perStep(labels, mode)
        |> leading(k)

// PromQL's `and`, or with `matched: false`, `unless`: the rows that have a partner in `other`, or have none.
whereMatched = (tables=<-, other, labels, mode="by", matched=true) => {
    partners = promql.join(
        left: tables |> groupSeries(labels, mode),
        right: other |> groupSeries(labels, mode),
        fn: (left, right) => ({left with _partners: 1}),
    )

    return union(tables: [tables |> map(fn: (r) => ({r with _partners: 0})), partners])
        |> perStep(labels: if mode == "by" then labels else array.concat(arr: labels, v: ["_partners"]), mode: mode)
        |> sort(columns: ["_partners"], desc: true)
        |> map(fn: (r) => ({r with _isOwn: r._partners == 0}))
        |> cumulativeSum(columns: ["_partners"])
        |> filter(fn: (r) => r._isOwn and (if matched then r._partners > 0 else r._partners == 0))
        |> aligned(without: ["_isOwn", "_partners"])
}

// The same rows. Fails if two series share a match group at a step where `other` has any series at all.
// `side` says where they stand in the query.
oneInEachGroup = (tables=<-, other, labels, mode="by", side="right") => {
    clashes = tables
        |> perStep(labels, mode)
        |> reduce(
            identity: {_n: 0, _first: "", _last: ""},
            fn: (r, accumulator) => ({
                _n: accumulator._n + 1,
                _first: if accumulator._n == 0 then display(v: r) else accumulator._first,
                _last: if accumulator._n == 0 then "" else display(v: r),
            }),
        )
        |> filter(fn: (r) => r._n > 1)
        |> map(fn: (r) => ({_time: r._time, _value: display(v: r)}))
        |> group()
        |> sort(columns: ["_time"])
    problem = "many-to-many matching not allowed: found duplicate series for a match group on the " + side + " side: "
    failures = promql.join(
        left: clashes,
        right: other |> countSeries(),
        fn: (left, right) => ({left with _n: right._value}),
    )
        |> filter(fn: (r) => if exists r._value then die(msg: problem + r._value) else false)
        |> keep(columns: ["_time"])

    return union(tables: [tables, failures])
}

// Many-to-one matching. `fn` makes a row from each `left` row and its `right` partner in `one`, if `when` allows.
// `side` says where `one` stands in the query.
joinMany = (tables=<-, one, labels, mode="by", side="right", fn, when=(left, right) => true, without=["_field"]) => {
    columns = if mode == "by" then labels else array.concat(arr: labels, v: ["_field", "_time", "_value"])

    return promql.join(
        left: tables
            |> group(columns, mode)
            |> sort(columns: ["_time"]),
        right: one
            |> oneInEachGroup(other: tables, labels: labels, mode: mode, side: side)
            |> group(columns, mode)
            |> sort(columns: ["_time"]),
        fn: (left, right) => {
            row = fn(left, right)

            return {row with _keep: when(left, right)}
        },
    )
        |> filter(fn: (r) => r._keep)
        |> drop(columns: ["_keep"])
        |> aligned(without)
}

// One row for each step, with the number `_n` of series there and the sum of their values.
tally = (tables=<-, grid) =>
    union(tables: [
        steps(grid) |> map(fn: (r) => ({_time: r._time, _value: 0.0, _n: 0.0})),
        tables
            |> countSeries()
            |> map(fn: (r) => ({_time: r._time, _value: 0.0, _n: r._value})),
        tables
            |> sumSeries()
            |> map(fn: (r) => ({_time: r._time, _value: r._value, _n: 0.0})),
    ])
        |> group(columns: ["_time"])
        |> reduce(
            identity: {_value: 0.0, _n: 0.0},
            fn: (r, accumulator) => ({_value: accumulator._value + r._value, _n: accumulator._n + r._n}),
        )
        |> group()
        |> sort(columns: ["_time"])

// PromQL's absent, without labels. It ends in `keep` for the same reason as `steps`.
absent = (tables=<-, grid) =>
    tables
        |> tally(grid)
        |> filter(fn: (r) => r._n == 0.0)
        |> map(fn: (r) => ({r with _value: 1.0}))
        |> keep(columns: ["_time", "_value"])

// PromQL's scalar, as a function that gives the value for the step `r._time`.
scalar = (tables=<-, grid) => {
    values = tables
        |> tally(grid)
        |> map(fn: (r) => ({_value: if r._n == 1.0 then r._value else math.NaN()}))
        |> findColumn(fn: (key) => true, column: "_value")
    origin = int(v: grid.start)
    length = if int(v: grid.step) == 0 then 1 else int(v: grid.step)

    return (r) => values[(int(v: r._time) - origin) / length] + 0.0
}

// One table for each histogram and step, ascending by the upper bound `_le`. Equal bounds are added up.
byBound = (tables=<-) =>
    tables
        |> filter(
            fn: (r) =>
                exists r.le and r.le =~ /^[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))$/,
        )
        |> map(fn: (r) => ({r with _le: float(v: r.le)}))
        |> group(columns: ["le", "_value"], mode: "except")
        |> sum()
        |> group(columns: ["_le", "_value"], mode: "except")
        |> sort(columns: ["_le"])

// A bucket's count, raised to the count `before` it if it is lower or differs only by rounding.
monotonic = (before, own) =>
    if own < before or math.abs(x: own - before) / (math.abs(x: own) + math.abs(x: before)) < 0.000000000001 then
        before
    else
        own

// PromQL's histogram_quantile. `q` gives the quantile for the step `r._time`.
bucketQuantile = (tables=<-, q) => {
    bounded = tables |> byBound()
    totals = bounded
        |> reduce(
            identity: {_n: 0, _total: 0.0, _top: 0.0},
            fn: (r, accumulator) => ({
                _n: accumulator._n + 1,
                _total: if accumulator._n == 0 then r._value else monotonic(before: accumulator._total, own: r._value),
                _top: r._le,
            }),
        )

    return promql.join(
        left: bounded,
        right: totals,
        fn: (left, right) => ({left with
            _total: right._total,
            _valid: right._n > 1 and math.isInf(f: right._top, sign: 1) and right._total != 0.0,
        }),
    )
        |> sort(columns: ["_le"])
        |> reduce(
            identity: {_n: 0, _below: 0.0, _lower: 0.0, _found: false, _value: 0.0},
            fn: (r, accumulator) => {
                share = q(r: {_time: r._time})
                upTo = if accumulator._n == 0 then r._value else monotonic(before: accumulator._below, own: r._value)

                return {
                    _n: accumulator._n + 1,
                    _below: upTo,
                    _lower: r._le,
                    _found: accumulator._found or upTo >= share * r._total,
                    _value:
                        if share < 0.0 then
                            math.mInf(sign: -1)
                        else if share > 1.0 then
                            math.mInf(sign: 1)
                        else if math.isNaN(f: share) or not r._valid then
                            math.NaN()
                        else if accumulator._found then
                            accumulator._value
                        else if math.isInf(f: r._le, sign: 1) then
                            accumulator._lower
                        else if accumulator._n == 0 and r._le <= 0.0 then
                            r._le
                        else
                            accumulator._lower
                                + (r._le - accumulator._lower)
                                    * ((share * r._total - accumulator._below) / (upTo - accumulator._below)),
                }
            },
        )
        |> sum()
        |> bySeries(without: ["_field"])
}

// The observations up to `x`, given the `count` so far and the bucket from `a` to `b`, which holds `inside`.
countUpTo = (x, a, b, count, inside) =>
    if x <= a then
        count
    else if x >= b or math.isInf(f: a, sign: -1) then
        count + inside
    else
        count + inside * (x - a) / (b - a)

// PromQL's histogram_fraction. `lower` and `upper` give the bounds for the step `r._time`.
bucketFraction = (tables=<-, lower, upper) =>
    tables
        |> byBound()
        |> reduce(
            identity: {_n: 0, _total: 0.0, _top: 0.0, _low: 0.0, _high: 0.0},
            fn: (r, accumulator) => {
                a = if accumulator._n == 0 and r._le <= 0.0 then math.mInf(sign: -1) else accumulator._top
                inside = r._value - accumulator._total

                return {
                    _n: accumulator._n + 1,
                    _total: r._value,
                    _top: r._le,
                    _low: countUpTo(
                        x: lower(r: {_time: r._time}),
                        a: a,
                        b: r._le,
                        count: accumulator._low,
                        inside: inside,
                    ),
                    _high: countUpTo(
                        x: upper(r: {_time: r._time}),
                        a: a,
                        b: r._le,
                        count: accumulator._high,
                        inside: inside,
                    ),
                }
            },
        )
        |> map(fn: (r) => {
            a = lower(r: {_time: r._time})
            b = upper(r: {_time: r._time})

            return {r with
                _value:
                    if not math.isInf(f: r._top, sign: 1)
                        or r._total == 0.0
                        or math.isNaN(f: a)
                        or math.isNaN(f: b) then
                        math.NaN()
                    else if a >= b then
                        0.0
                    else
                        (math.mMin(x: r._high, y: r._total) - math.mMin(x: r._low, y: r._total)) / r._total,
            }
        })
        |> sum()
        |> bySeries(without: ["_field"])

// A float as OpenMetrics writes it in a label.
floatLabel = (x) => if string(v: x) =~ /^-?[0-9]+$/ then string(v: x) + ".0" else string(v: x)

// The steps of a dashboard's panel, which are multiples of `step`, as Grafana asks Prometheus for them.
alignedSteps = (start, stop, step) => {
    floored = (t) => time(v: int(v: t) - int(v: t) % int(v: step))

    return {start: floored(t: date.time(t: start)), end: floored(t: date.time(t: stop)), step: step}
}

// Grafana's rate interval: a step and a scrape interval, and at least four scrape intervals.
rateInterval = (step, scrape) =>
    duration(v: if int(v: step) > 3 * int(v: scrape) then int(v: step) + int(v: scrape) else 4 * int(v: scrape))

// The length of a dashboard's range, to the second.
rangeLength = (start, stop) => lasting(n: math.round(x: secondsBetween(a: date.time(t: start), b: date.time(t: stop))))

// The value of a dashboard's variable. Grafana has escaped it for a regex, which is the one place where any text is safe.
variableText = (escaped) => regexp.replaceAllString(r: /^\^|\\([^0-9A-Za-z])|\$$/, v: string(v: escaped), t: "$1")

// The number that `text` spells, or the seconds if it spells a duration.
variableNumber = (text) =>
    if text =~ /^[0-9]+y$/ then
        float(v: regexp.findString(r: /[0-9]+/, v: text)) * 31536000.0
    else if text =~ /[smhdw]$/ then
        seconds(t: duration(v: text))
    else
        float(v: text)

// The columns of the labels that a variable names.
labelColumns = (names) =>
    regexp.splitRegexp(r: /[(|, )]+/, v: names, i: -1)
        |> array.filter(fn: (x) => x != "")
        |> array.map(fn: (x) => if x == "__name__" then "_field" else x)

// The value in the row `r` of the label that a variable names.
labelOf = (r, label) => {
    found = record.get(r: r, key: if label == "__name__" then "_field" else label, default: "")

    return if exists found then found else ""
}

// Each bucket of a histogram, without the counts of those below it.
perBucket = (tables=<-) =>
    tables
        |> filter(fn: (r) => exists r.le and r.le != "")
        |> map(fn: (r) => ({r with _le: float(v: r.le), _total: r._value}))
        |> group(columns: ["le", "_le", "_total", "_value"], mode: "except")
        |> sort(columns: ["_le"])
        |> difference(keepFirst: true)
        |> map(fn: (r) => ({r with _value: if exists r._value then r._value else r._total}))
        |> bySeries(without: ["_le", "_total"])

// One table, with the columns that Grafana gives a table from Prometheus.
asTable = (tables=<-, values) =>
    tables
        |> group()
        |> rename(
            fn: (column) =>
                if column == "_time" then
                    "Time"
                else if column == "_value" then
                    values
                else if column == "_field" then
                    "__name__"
                else
                    column,
        )

// One row for each stretch of a series' rows that are `step` apart, with its first time `_from` and its last `_to`.
stretches = (tables=<-, step) =>
    tables
        |> map(fn: (r) => ({r with _rank: 1}))
        |> cumulativeSum(columns: ["_rank"])
        |> map(fn: (r) => ({r with _rank: int(v: r._time) - r._rank * int(v: step)}))
        |> group(columns: ["_time", "_value"], mode: "except")
        |> reduce(
            identity: {_n: 0, _from: time(v: 0), _to: time(v: 0)},
            fn: (r, accumulator) => ({
                _n: accumulator._n + 1,
                _from: if accumulator._n == 0 then r._time else accumulator._from,
                _to: r._time,
            }),
        )

// The names of each series' labels, in `_value`.
labelNames = (tables=<-) =>
    tables
        |> drop(columns: ["_start", "_stop", "_measurement"])
        |> keys()
        |> map(fn: (r) => ({_value: if r._value == "_field" then "__name__" else r._value}))

// Each row as `name{label="value"}` in `_value`, and with `withSample` also its value and its time in milliseconds.
// Only `display` can go through columns that are not known. With four or more it gives each a line.
spelt = (tables=<-, withSample) =>
    tables
        |> map(fn: (r) => {
            lines = display(v: {r with _n: 0, _x: 0})
            own = /(?m)^ *(_(start|stop|time|value|field|measurement|n|x): .*|[^:\n]*: ,? ?|[{}])$\n?/
            pairs = regexp.replaceAllString(r: own, v: lines, t: "")
            labels = regexp.replaceAllString(r: /(?m)^ *([^:\n]*): (.*?)(?:, ?)?$\n/, v: pairs, t: "$1=\"$2\", ")
            sample = " " + string(v: r._value) + " " + string(v: int(v: r._time) / 1000000)

            return {
                _value: (if exists r._field then r._field else "")
                    + "{"
                    + regexp.replaceAllString(r: /, $/, v: labels, t: "")
                    + "}"
                    + (if withSample then sample else ""),
            }
        })

// The different texts in `_value`, in order, as the options of a dashboard's variable.
asOptions = (tables=<-) =>
    tables
        |> filter(fn: (r) => r._value != "")
        |> group()
        |> distinct()
        |> sort()
