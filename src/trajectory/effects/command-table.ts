import { type EffectKind, indexByName, toNameSet } from './effect.ts';

/** Commands whose effect kind is independent of their arguments. */
export const commandEffectKinds = indexByName<EffectKind>([
  [
    'cat tac head tail less more bat nl wc file xxd od hexdump strings zcat bzcat xzcat base64 sort uniq cut tr',
    'read',
  ],
  ['column paste rev fold objdump readelf nm ldd size identify exiftool ffprobe pdfinfo isoinfo zipinfo javap', 'read'],
  ['journalctl dmesg json.tool open goto scroll_up scroll_down filemap', 'read'],
  ['man info help pydoc perldoc', 'consult'],
  ['ls ll dir tree find fd locate du stat readlink realpath getfacl lsattr', 'search'],
  ['which whereis type uname hostname whoami id groups nproc lscpu lsblk lsmod lspci blkid df free uptime', 'probe'],
  [
    'env printenv getent locale lsb_release arch nvidia-smi apt-cache dpkg-query pkg-config ldconfig ip ifconfig',
    'probe',
  ],
  [
    'blockdev findmnt getfattr getcap capsh sysctl lsusb dmidecode route dig nslookup host who tty fc-list kpsewhich',
    'probe',
  ],
  ['ps pgrep pidof pstree top htop jobs lsof fuser ss netstat', 'monitor'],
  ['nc ncat netcat telnet ping redis-cli grpcurl ssh', 'connect'],
  ['diff cmp comm sdiff md5sum sha1sum sha256sum sha512sum shasum cksum', 'compare'],
  ['touch create', 'create'],
  ['vi vim nvim nano emacs ed ex dos2unix', 'edit'],
  ['cp mv ln rsync', 'copy'],
  ['rm rmdir unlink shred', 'remove'],
  ['mkdir', 'mkdir'],
  ['apt apt-get aptitude dpkg dpkg-source yum dnf apk pacman zypper brew snap add-apt-repository install', 'install'],
  [
    'pip pipx easy_install conda mamba micromamba venv virtualenv ensurepip pyenv nvm rustup opam cpan cpanm',
    'install',
  ],
  [
    'npm yarn pnpm gem bundle composer uv poetry pipenv pdm hatch pixi rye asdf build twine huggingface-cli hf',
    'install',
  ],
  ['unzip gunzip bunzip2 unxz unrar configure autoreconf autoconf autogen.sh cython cythonize', 'install'],
  ['useradd adduser groupadd usermod chpasswd update-alternatives a2enmod a2ensite', 'install'],
  [
    'make gmake cmake ninja meson bazel scons mvn mvnw gradle gradlew ant sbt cargo go dotnet dune stack cabal',
    'build',
  ],
  ['cc c++ gcc g++ clang clang++ gfortran nvcc as ld ar nasm rustc javac kotlinc scalac ghc ocamlopt cobc', 'build'],
  ['protoc swiftc zig mix lake webpack bazelisk msbuild xcodebuild', 'build'],
  ['service systemctl supervisorctl nginx httpd apache2 apachectl sshd postfix mysqld postgres pg_ctl mongod', 'serve'],
  ['redis-server http.server uvicorn gunicorn dockerd qemu-system', 'serve'],
  ['pytest py.test unittest doctest nose nosetests tox nox trial jest vitest mocha ava karma jasmine', 'test'],
  ['rspec phpunit pest ctest bats prove gotestsum ginkgo cypress', 'test'],
  [
    'flake8 pylint pyflakes pycodestyle pydocstyle ruff mypy pyright py_compile compileall pre-commit black isort',
    'lint',
  ],
  ['tsc eslint prettier biome rubocop phpstan shellcheck golangci-lint gofmt rustfmt clang-tidy yamllint', 'lint'],
  ['staticcheck goimports gofumpt oxlint stylelint markdownlint vue-tsc tsgo ktlint swiftlint actionlint prek', 'lint'],
  ['sqlite3 psql mysql duckdb ffmpeg convert magick openssl gdb valgrind strace pdflatex latexmk sphinx-build', 'run'],
  ['coqc xelatex pandoc tesseract dot pdftotext gcov java just task mise mage nx turbo lerna moon invoke poe', 'run'],
  ['cd pushd popd pwd', 'navigate'],
  [
    'echo printf export unset set source . alias read local declare shift trap eval true false test [ : exit',
    'general',
  ],
  ['return break continue sleep wait clear reset history date seq yes expr basename dirname mktemp sync', 'general'],
  ['chmod chown chgrp kill pkill killall disown fg bg ulimit umask hash shopt mount umount tmux screen', 'general'],
  ['deactivate gzip bzip2 xz zip truncate jj hg svn gt code pbcopy xdg-open', 'general'],
  ['submit', 'control'],
]);

/** Conventional task names. A compound name such as `test:unit` or `e2e-tests` matches by its parts. */
const taskRows: [string, EffectKind][] = [
  ['test tests spec specs e2e unit integration coverage cover check checks verify ci pytest jest vitest', 'test'],
  ['lint linter typecheck types vet clippy fmt format mypy ruff tsc eslint biome prettier precommit', 'lint'],
  ['build compile generate codegen', 'build'],
  ['install setup bootstrap deps sync clean trust use', 'install'],
  ['serve dev start', 'serve'],
];

/** Effect kinds by command and subcommand. They override `commandEffectKinds`. */
export const subcommandEffectKinds = indexByName<ReadonlyMap<string, EffectKind>>([
  [
    'git',
    indexByName([
      ['log show blame grep ls-files ls-tree shortlog annotate cat-file', 'history'],
      ['checkout restore revert reset', 'revert'],
      ['clone', 'install'],
    ]),
  ],
  ['jj hg svn', indexByName([['log show blame annotate cat', 'history']])],
  [
    'just task mise mage nx turbo lerna moon invoke poe rake pdm hatch pixi rye',
    indexByName([...taskRows, ['tasks ls list current which doctor', 'probe']]),
  ],
  [
    'pip pipx conda mamba micromamba apt apt-get yum dnf apk brew gem bundle composer uv poetry pipenv pyenv rustup opam',
    indexByName([
      ['list show freeze info search policy check index env version versions config', 'probe'],
      ['activate deactivate', 'general'],
      ['test', 'test'],
    ]),
  ],
  [
    'npm yarn pnpm bun deno cargo go dotnet dune stack cabal mix zig lake swift',
    indexByName([
      ...taskRows,
      ['t runtest nextest bench mocha', 'test'],
      ['check', 'lint'],
      ['install i ci add update get mod fetch restore init new', 'install'],
      ['run task', 'run'],
      ['ls list view info env tree version', 'probe'],
      ['doc', 'consult'],
    ]),
  ],
  [
    'make gmake ninja meson bazel bazelisk mvn mvnw gradle gradlew ant sbt xcodebuild',
    indexByName([...taskRows.filter(([, kind]) => kind === 'test' || kind === 'lint'), ['run html', 'run']]),
  ],
  [
    'setup.py manage.py django django-admin rails artisan flask playwright',
    indexByName([
      ['test', 'test'],
      ['install develop build build_ext sdist bdist_wheel egg_info clean', 'install'],
      ['runserver server', 'serve'],
      ['startproject startapp new', 'mkdir'],
    ]),
  ],
  ['service systemctl supervisorctl pg_ctl', indexByName([['status is-active', 'monitor']])],
  [
    'docker podman',
    indexByName([
      ['ps images', 'monitor'],
      ['build pull', 'install'],
      ['up start', 'serve'],
      ['logs inspect', 'read'],
    ]),
  ],
]);

/** Conventional subcommands, which classify a command that is in no table, such as a project's issue tracker client. */
export const unknownCommandSubcommands = indexByName<EffectKind>([
  ['test', 'test'],
  ['lint fmt typecheck', 'lint'],
  ['install upgrade', 'install'],
  ['list ls status doctor whoami', 'probe'],
  ['auth login logout commit push pull sync pr issue comment close', 'general'],
]);

/** Commands that execute another command, each with its options that take a value. */
export const wrapperCommands = indexByName<ReadonlySet<string>>([
  ['sudo doas', toNameSet('-u -g')],
  ['timeout gtimeout', toNameSet('-s -k')],
  ['xargs', toNameSet('-I -n -P -d -L')],
  ['env', toNameSet('-u -C')],
  ['nice watch npx bunx uvx', toNameSet('-n -p --with --name')],
  ['rtk cross-env dotenv corepack caffeinate unbuffer winpty wsl chronic', toNameSet('-e -d')],
  ['time nohup setsid stdbuf exec command builtin xvfb-run busybox', toNameSet('--')],
]);

/** Package managers' subcommands that run the command after them in the project's environment. */
export const runnerSubcommands = toNameSet(
  'uv:run poetry:run pipenv:run pipx:run conda:run mamba:run micromamba:run coverage:run ' +
    'bundle:exec pnpm:exec pnpm:dlx npm:exec yarn:exec yarn:dlx bun:x asdf:exec go:tool rtk:proxy rtk:test rtk:err',
);

/** Commands that run either a named task or the command in their arguments, possibly in a container. */
export const launcherCommands = toNameSet(
  'mise direnv nix devbox pixi pdm hatch rye rustup docker podman docker-compose kubectl',
);

/** A word that names one of these tools starts a nested command when it follows a launcher or an unknown command. */
export const developerTools = toNameSet(
  'git gh pytest python python3 go cargo npm npx pnpm yarn make mvn gradle dotnet bundle jest vitest tsc eslint ruff mypy golangci-lint bash sh',
);

/** Interpreters, each with a pattern for its inline-code options. */
export const interpreterCodeOptions = indexByName<RegExp>([
  ['python py pypy ipython expect', /^-[a-zA-Z]?c$/],
  ['node nodejs tsx ts-node', /^(?:-[ep]|--eval)$/],
  ['perl ruby Rscript R julia lua ocaml guile', /^-\w{0,8}[eE]$/],
  ['php', /^-r$/],
  ['sh bash zsh dash su', /^-[a-z]{0,4}c$/],
]);

export const shellNames = toNameSet('sh bash zsh dash su');

/** The usual names of a project's own script for running its tests. */
export const testScriptPattern =
  /(?:^|\/)(?:run[_-]?tests?(?:\.\w+)?|(?:bin|scripts?|hack|ci)\/(?:(?:doc)?tests?|lint|check)(?:\.\w+)?)$/;
