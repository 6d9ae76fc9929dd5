# The .deb and the .rpm. Paths are relative to the repository, and packaging/package sets the variables.
name: leveret
version: ${VERSION}
arch: ${ARCH}
section: net
priority: optional
maintainer: The Leveret authors <leveretmq@users.noreply.github.com>
homepage: https://github.com/leveretmq/leveret
license: Apache-2.0
description: |
  AMQP, MQTT and STOMP message broker for RabbitMQ clients
  A broker whose confirms mean "on disk", with replication, a management API,
  a web console, Prometheus metrics and the leveretctl command.
umask: 0o022

contents:
  - {src: "bin/linux_${ARCH}/leveret*", dst: /usr/bin/, expand: true}
  - {src: packaging/leveret.toml, dst: /etc/leveret/leveret.toml, type: config|noreplace}
  - {src: "bin/linux_${ARCH}/doc", dst: /usr/share/doc/leveret, type: tree, expand: true}
  - {src: "bin/linux_${ARCH}/completions/bash/*", dst: /usr/share/bash-completion/completions/, expand: true}
  - {src: "bin/linux_${ARCH}/completions/fish/*", dst: /usr/share/fish/vendor_completions.d/, expand: true}

  - {packager: deb, src: packaging/systemd/*, dst: /lib/systemd/system/}
  - {packager: deb, src: LICENSE, dst: /usr/share/doc/leveret/copyright}
  - {packager: deb, src: "bin/linux_${ARCH}/completions/zsh/*", dst: /usr/share/zsh/vendor-completions/, expand: true}

  - {packager: rpm, src: packaging/systemd/*, dst: /usr/lib/systemd/system/}
  - {packager: rpm, src: LICENSE, dst: /usr/share/licenses/leveret/LICENSE, type: license}
  - {packager: rpm, src: "bin/linux_${ARCH}/completions/zsh/*", dst: /usr/share/zsh/site-functions/, expand: true}
  - {packager: rpm, dst: /etc/leveret, type: dir, file_info: {group: leveret, mode: 0o750}}

overrides:
  deb:
    depends: [adduser, init-system-helpers (>= 1.54)]
    scripts:
      postinstall: packaging/debian/postinst
      preremove: packaging/debian/prerm
      postremove: packaging/debian/postrm
  rpm:
    depends: [/usr/sbin/useradd]
    scripts:
      preinstall: packaging/rpm/pre
      postinstall: packaging/rpm/post
      preremove: packaging/rpm/preun
      postremove: packaging/rpm/postun
