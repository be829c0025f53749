WASI := node_modules/@bytecodealliance/jco/lib/wit/builtin/0.2.12

agent.wasm: agent.js wit/agent.wit node_modules
	node_modules/.bin/componentize-js agent.js --wit wit --out $@

# The tools bring WASI's definitions, which wit/agent.wit refers to.
node_modules: package.json package-lock.json
	npm ci --no-audit --no-fund
	cp -R $(WASI)/wasi-* wit/deps
	touch $@
