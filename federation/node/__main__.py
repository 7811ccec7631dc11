from federation.node.cli import main

main()
