users:
  - {name: alice, password: 'a "quoted" \ secret;'}
  - {name: bob, password: hunter2}
acls:
  - {user: alice, allow: [Read, Write], topic: ord, prefixed: true}
  - {user: "*", allow: [Read], topic: orders}
  - {user: "*", allow: [Read], group: "*"}
topics:
  - name: orders
    records: [{value: 0}]
