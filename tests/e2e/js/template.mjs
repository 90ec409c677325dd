// E2B's JavaScript SDK builds a template from the folder that its first argument names, and from
// the image that a second one names.

import assert from 'node:assert/strict'

import { BuildError, Sandbox, Template, waitForFile } from 'e2b'

// Without these the SDK would call the public service.
for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL']) {
  assert.match(process.env[name] ?? '', /^http:\/\/127\.0\.0\.1:/, name)
}

const [fileContextPath, image] = process.argv.slice(2)
const base = () =>
  image
    ? Template({ fileContextPath }).fromDockerfile(`FROM ${image}\n`)
    : Template({ fileContextPath }).fromTemplate('base')

const template = base()
  .setEnvs({ WHO: 'js' })
  .setWorkdir('/srv/site')
  .copy('page.txt', './')
  .runCmd('echo "by $WHO" | tee made')
  .setStartCmd('cp page.txt /tmp/draft && mv /tmp/draft /tmp/up', waitForFile('/tmp/up'))
const log = []
const onBuildLogs = (entry) => log.push(entry.message)
const { buildId } = await Template.build(template, 'from-js:v1', { onBuildLogs })
assert.ok(log.includes('by js'), log.join('\n'))

await Template.assignTags('from-js:v1', 'default')
await Template.removeTags('from-js', 'v1')
const tags = await Template.getTags('from-js')
assert.deepEqual(tags.map((row) => [row.tag, row.buildId]), [['default', buildId]])
assert.ok(await Template.exists('from-js'))

await assert.rejects(
  Template.build(base().runCmd('exit 4'), 'from-js'),
  (error) => error instanceof BuildError && /failed: exit status 4/.test(error.message),
)

const box = await Sandbox.create('from-js')
assert.equal((await box.commands.run('cat made /tmp/up')).stdout, 'by js\npage')
await box.kill()
assert.ok(await Sandbox.deleteSnapshot('from-js'))
console.log('built')
