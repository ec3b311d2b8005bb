from challenge.cli import main

raise SystemExit(main())
