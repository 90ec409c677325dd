// E2B's JavaScript SDK gives a sandbox a list of domains, and a secret for one of them.

import assert from 'node:assert/strict'

import { ALL_TRAFFIC, Sandbox, Secret } from 'e2b'

// Without these the SDK would call the public service.
for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL']) {
  assert.match(process.env[name] ?? '', /^http:\/\/127\.0\.0\.1:/, name)
}

const secret = await Secret.create('js-key', 'the first value')
const headers = { Authorization: `Bearer ${Secret.fill(secret.name)}` }
const rules = { 'api.test': [{ transform: { headers } }] }
const network = { allowOut: ['api.test'], denyOut: [ALL_TRAFFIC], rules }
const sandbox = await Sandbox.create('base', { network })
const get = async (url) => (await sandbox.commands.run(`curl -s ${url}; true`)).stdout

assert.equal(await get('https://api.test/hello'), 'hello')
assert.equal(await get('http://other.test/hello'), '')
assert.deepEqual((await sandbox.getInfo()).network.rules, rules)
assert.equal((await Secret.update('js-key', 'the second value')).version, 2)
assert.doesNotMatch(await get('https://api.test/echo'), /second value/)
await sandbox.updateNetwork({ denyOut: [ALL_TRAFFIC] })
assert.equal(await get('http://api.test/hello'), '')
assert.equal(await Secret.destroy('js-key'), true)
await sandbox.kill()
console.log('done')
