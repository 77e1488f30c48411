from station_agent.cli import main

main()
