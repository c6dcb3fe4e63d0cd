// Drives a running server with InfluxData's JavaScript client.
const assert = require('node:assert/strict')
const {test} = require('node:test')
const {InfluxDB, Point, flux, fluxDuration} = require('@influxdata/influxdb-client')
const {AuthorizationsAPI, BucketsAPI, DeleteAPI, HealthAPI, OrgsAPI, PingAPI} = require('@influxdata/influxdb-client-apis')

const client = new InfluxDB({url: process.env.URL, token: process.env.TOKEN})
const queries = client.getQueryApi('any')

async function write(bucket, points) {
  // One batch, since closing does not wait for those that are already on their way.
  const writer = client.getWriteApi('any', bucket, 's', {batchSize: points.length + 1, maxRetries: 0})
  writer.writePoints(points)
  await writer.close()
}

test('ping and health', async () => {
  await new PingAPI(client).getPing()
  assert.equal((await new HealthAPI(client).getHealth()).status, 'pass')
})

test('tables of every type come back', async () => {
  const point = new Point('m').tag('t', 'a, b').timestamp(60)
  await write('js-types', [
    point.booleanField('b', true).floatField('f', 0.5).intField('i', -2).stringField('s', 'x,"y"').uintField('u', 7),
  ])
  const rows = await queries.collectRows('from(bucket: "js-types") |> range(start: 0)')
  assert.deepEqual(
    rows.map((row) => [row.table, row._field, row._value, row.t, row._time]),
    [['b', true], ['f', 0.5], ['i', -2], ['s', 'x,"y"'], ['u', 7]].map((pair, table) => [
      table, ...pair, 'a, b', '1970-01-01T00:01:00Z',
    ]),
  )
})

test('a gzipped write, a gzipped reply and a fixed now', async () => {
  await write('js-many', Array.from({length: 9000}, (_, n) => new Point('m').intField('v', n).timestamp(n)))
  const fixed = queries.with({gzip: true, now: () => '1970-01-01T02:00:00Z'})
  const rows = await fixed.collectRows(flux`from(bucket: ${'js-many'}) |> range(start: ${fluxDuration('-1h')})`)
  assert.deepEqual(rows.map((row) => row._value), Array.from({length: 3600}, (_, n) => 3600 + n))
})

test('errors have their status and message', async () => {
  await assert.rejects(queries.collectRows('from(bucket: "js-none") |> range(start: 0)'), {
    statusCode: 404,
    message: /could not find bucket/,
  })
  const stranger = new InfluxDB({url: process.env.URL, token: 'wrong'})
  await assert.rejects(stranger.getQueryApi('any').collectRows('buckets()'), {statusCode: 401, code: 'unauthorized'})
})

test('buckets and deletes', async () => {
  const [org] = (await new OrgsAPI(client).getOrgs({org: 'any'})).orgs
  const bucket = await new BucketsAPI(client).postBuckets({body: {orgID: org.id, name: 'js-made'}})
  await write(bucket.id, [1, 2].map((n) => new Point('m').intField('v', n).timestamp(n)))
  const body = {start: '1970-01-01T00:00:00Z', stop: '1970-01-01T00:00:01Z'}
  await new DeleteAPI(client).postDelete({orgID: org.id, bucketID: bucket.id, body})
  const rows = await queries.collectRows('from(bucket: "js-made") |> range(start: 0)')
  assert.deepEqual(rows.map((row) => row._value), [2])
})

test('a scoped token works until it is deleted', async () => {
  const [{id: orgID}] = (await new OrgsAPI(client).getOrgs({org: 'any'})).orgs
  const {id} = await new BucketsAPI(client).postBuckets({body: {orgID, name: 'js-tokens'}})
  const tokens = new AuthorizationsAPI(client)
  const permissions = [{action: 'read', resource: {type: 'buckets', id, orgID}}]
  const created = await tokens.postAuthorizations({body: {orgID, permissions}})
  const reader = new InfluxDB({url: process.env.URL, token: created.token}).getQueryApi('any')
  assert.deepEqual((await reader.collectRows('buckets()')).map((row) => row.name), ['js-tokens'])
  await tokens.deleteAuthorizationsID({authID: created.id})
  await assert.rejects(reader.collectRows('buckets()'), {statusCode: 401})
})
