// E2B's JavaScript SDK against the bridge that the environment names.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { test } from 'node:test'

import { Sandbox } from '@e2b/code-interpreter'
import * as e2b from 'e2b'

// Without these the SDK would call the public service.
for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL', 'E2B_VOLUME_API_URL']) {
  assert.match(process.env[name] ?? '', /^http:\/\/127\.0\.0\.1:/, name)
}

function inSandbox(name, body) {
  test(name, async () => {
    const box = await Sandbox.create({ metadata: { test: name }, envs: { STAGE: 'js' } })
    try {
      await body(box)
    } finally {
      await box.kill()
    }
  })
}

inSandbox('lifecycle & listing', async (box) => {
  const query = { metadata: { test: 'lifecycle & listing' } }
  const listed = await Sandbox.list({ query }).nextItems()
  assert.deepEqual(listed.map((info) => info.sandboxId), [box.sandboxId])
  await box.setTimeout(7_200_000)
  assert.ok((await box.getInfo()).endAt - Date.now() > 3_600_000)

  await box.runCode('kept = 5')
  assert.equal(await box.pause(), true)
  assert.equal(await box.isRunning(), false)
  const resumed = await Sandbox.connect(box.sandboxId)
  assert.equal((await resumed.runCode('kept')).text, '5')

  await box.kill()
  await assert.rejects(Sandbox.connect(box.sandboxId), e2b.SandboxNotFoundError)
  await assert.rejects(box.commands.run('true'), e2b.SandboxNotRunningError)
  await assert.rejects(box.files.read('x'), e2b.SandboxNotRunningError)
})

inSandbox('volumes', async () => {
  const volume = await e2b.Volume.create('from-js')
  await volume.makeDir('/a/b', { force: true })
  const bytes = new Uint8Array(randomBytes(1_000_000))
  const written = await volume.writeFile('/a/b/c', new Blob([bytes]).stream(), { mode: 0o600 })
  assert.deepEqual([written.size, written.mode], [bytes.length, 0o600])
  assert.deepEqual(await volume.readFile('/a/b/c', { format: 'bytes' }), bytes)
  await assert.rejects(volume.writeFile('/a/b/c', ''), /force/)
  assert.equal((await volume.updateMetadata('/a/b/c', { mode: 0o644 })).mode, 0o644)

  const box = await Sandbox.create({ volumeMounts: { '/mnt/v': volume } })
  await box.commands.run('wc -c < /mnt/v/a/b/c > /mnt/v/count')
  assert.equal((await box.getInfo()).volumeMounts[0].name, 'from-js')
  await box.kill()

  const again = await e2b.Volume.connect(volume.volumeId)
  assert.equal(await again.readFile('/count'), '1000000\n')
  await again.remove('/a')
  assert.equal(await again.exists('/a'), false)
  assert.deepEqual((await again.list('/')).map((entry) => entry.name), ['count'])
  assert.equal(await e2b.Volume.destroy(volume.volumeId), true)
  assert.deepEqual(await e2b.Volume.list(), [])
})

inSandbox('runCode', async (box) => {
  const printed = await box.runCode("import os; print('€' * 100_000); os.environ['STAGE']")
  assert.equal(printed.logs.stdout.join(''), '€'.repeat(100_000) + '\n')
  assert.equal(printed.text, 'js')
  assert.equal((await box.runCode('1 / 0')).error.name, 'ZeroDivisionError')

  const table = await box.runCode("import pandas as pd; pd.DataFrame({'n': [1, 2]})")
  assert.deepEqual(table.results[0].data, { n: [1, 2] })
  const plot = await box.runCode('import matplotlib.pyplot as plt; plt.plot([1, 4, 2]); plt.show()')
  assert.ok(plot.results[0].png)
  assert.deepEqual(plot.results[0].chart.elements[0].points, [[0, 1], [1, 4], [2, 2]])

  const context = await box.createCodeContext({ cwd: '/tmp' })
  assert.equal((await box.runCode('import os; os.getcwd()', { context })).text, '/tmp')
  await box.removeCodeContext(context)
  await assert.rejects(box.runCode('1', { context }), e2b.NotFoundError)
})

inSandbox('files', async (box) => {
  const bytes = randomBytes(1_000_000)
  for (const options of [{}, { gzip: true }, { useOctetStream: true }]) {
    await box.files.write('blob', new Blob([bytes]), options)
    assert.ok(bytes.equals(await box.files.read('blob', { format: 'bytes' })))
  }
  await box.files.write('streamed', new Blob(['in ', 'pieces']).stream())
  assert.equal(await box.files.read('streamed'), 'in pieces')
  await box.files.write('empty', '', { metadata: { k: 'v' } })
  assert.equal(await box.files.read('empty'), '')
  assert.deepEqual((await box.files.getInfo('empty')).metadata, { k: 'v' })

  const names = ['a "quoted" name', 'back\\slash', 'line\nbreak', '数据']
  await box.files.write(names.map((name) => ({ path: `d/${name}`, data: name })))
  assert.deepEqual((await box.files.list('d')).map((entry) => entry.name), names)
  assert.equal(await box.files.makeDir('d'), false)
  assert.equal((await box.files.rename('d', 'e')).type, e2b.FileType.DIR)
  await box.files.remove('e')
  await assert.rejects(box.files.list('e'), e2b.FileNotFoundError)
  assert.equal(await (await fetch(await box.downloadUrl('streamed'))).text(), 'in pieces')
})

inSandbox('watchDir', async (box) => {
  const event = Promise.withResolvers()
  const watch = await box.files.watchDir('.', event.resolve, { includeEntry: true })
  await box.files.write('new', 'x')
  const { type, name, entry } = await event.promise
  assert.deepEqual([type, name, entry.size], ['create', 'new', 1])
  await watch.stop()
  await assert.rejects(box.files.watchDir('missing', () => {}), e2b.FileNotFoundError)
})

inSandbox('commands', async (box) => {
  assert.equal((await box.commands.run('echo $STAGE $A', { envs: { A: '1' } })).stdout, 'js 1\n')
  await assert.rejects(box.commands.run('exit 3'), { exitCode: 3 })
  await assert.rejects(box.commands.run('sleep 100', { timeoutMs: 300 }), e2b.TimeoutError)
  await assert.rejects(box.commands.run('true', { user: 'mallory' }), e2b.AuthenticationError)
  await assert.rejects(box.commands.connect(999_999), e2b.NotFoundError)

  const echo = Promise.withResolvers()
  const cat = await box.commands.run('cat', { background: true, stdin: true, onStdout: echo.resolve })
  const input = box.commands.streamInput(cat.pid)
  await input.send('on arrival')
  assert.equal(await echo.promise, 'on arrival')
  await input.close()
  await box.commands.closeStdin(cat.pid)
  assert.equal((await cat.wait()).exitCode, 0)

  const sleeper = await box.commands.run('sleep 100', { background: true })
  await box.kill()
  await assert.rejects(sleeper.wait(), /was killed or reached its end of life/)
})

inSandbox('terminals', async (box) => {
  let screen = ''
  const onData = (bytes) => (screen += Buffer.from(bytes))
  const terminal = await box.pty.create({ cols: 80, rows: 24, onData })
  await box.pty.resize(terminal.pid, { cols: 101, rows: 33 })
  await box.pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
  await terminal.wait()
  assert.match(screen, /33 101/)
})
